import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { clickHouse, client, failure, jsonLines, numbered, receipt, sidecar } from "./support/stack.mjs";

const db = await clickHouse();
const { socket } = await sidecar(db.tcp);

const FORMS = {
  array: (rows) => rows,
  generator: function* (rows) {
    yield* rows;
  },
  asyncGenerator: async function* (rows) {
    yield* rows;
  },
  stream: (rows) => Readable.from(rows),
  buffer: (rows) => Buffer.concat([Buffer.from("junk"), jsonLines(rows)]).subarray(4),
};

test("every form of the same rows makes the same pieces", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  const rows = numbered(6000, 200);
  for (const long of [0, 3000, 3001, 5999]) rows[long].s = "é".repeat(200_000);
  for (const [name, form] of Object.entries(FORMS)) {
    const stored = await outrigger.insertRows(table, form(rows), { key: "same" });
    assert.deepEqual(stored, receipt(6000, { duplicate: name !== "array" }), name);
    assert.deepEqual(await outrigger.insertRows(table, form([])), receipt(0), name);
  }
  assert.deepEqual(await db.query(`SELECT n, s FROM ${table} ORDER BY n`), rows.map(Object.values));
});

test("values that JSON.stringify would lose arrive intact", async (t) => {
  const date = new Date("2026-03-29T01:30:00.123Z");
  const cases = [
    ["UInt64", 2n ** 64n - 1n, "18446744073709551615"],
    ["Int256", -(2n ** 200n) - 1n, `${-(2n ** 200n) - 1n}`],
    ["Array(Tuple(id Int64))", [{ id: 2n ** 62n + 1n }], "[(4611686018427387905)]"],
    ["DateTime64(3, 'Asia/Tokyo')", date, "2026-03-29 10:30:00.123"],
    ["DateTime64(9, 'UTC')", date, "2026-03-29 01:30:00.123000000"],
    ["DateTime('Europe/Berlin')", date, "2026-03-29 03:30:00"],
    ["Array(Float64)", [NaN, Infinity, -Infinity, 1e21, 5e-324, 0.1], "[nan,inf,-inf,1e21,5e-324,0.1]"],
    ["Nullable(Float64)", NaN, "nan"],
    ["Map(String, UInt64)", new Map([["a", 2n ** 60n]]), "{'a':1152921504606846976}"],
    ["Map(UInt8, String)", new Map([[1, "a"]]), "{1:'a'}"],
    ["Map(String, String)", JSON.parse('{"__proto__":"x","toJSON":"y"}'), "{'__proto__':'x','toJSON':'y'}"],
    ["Array(String)", new Set(["a", "b"]), "['a','b']"],
    ["Array(Float32)", Float32Array.of(0.5, 2), "[0.5,2]"],
    ["Array(Nullable(UInt8))", [1, undefined, null], "[1,NULL,NULL]"],
    ["String", 'a"\\\n\t\0é😀\ud800', 'a"\\\n\t\0é😀\ufffd'],
    ["String", new URL("https://example.com/"), "https://example.com/"],
    ["UInt8 DEFAULT 7", undefined, "7"],
    ["Bool", true, "true"],
  ];
  const table = await db.table(`${cases.map(([type], i) => `c${i} ${type}`).join(", ")}, bytes String`);
  const bytes = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
  const row = Object.fromEntries([...cases.map(([, value], i) => [`c${i}`, value]), ["bytes", bytes]]);
  await client(t, { socket }).insertRows(table, [row]);
  const [stored] = await db.query(`SELECT ${cases.map((_, i) => `toString(c${i})`)}, lower(hex(bytes)) FROM ${table}`);
  assert.deepEqual(stored, [...cases.map(([, , text]) => text), bytes.toString("hex")]);
});

test("a value with no form in ClickHouse is an error that names row and field", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  const loop = {};
  loop.self = loop;
  for (const s of [new Date(NaN), () => 1, Symbol(), Promise.resolve(), new Error(), /x/, loop, new Map([[{}, 1]])]) {
    const error = await failure(outrigger.insertRows(table, [{ n: 1 }, { n: 2, s }]), "bad_payload");
    assert.match(error.message, /^row 2: s[ .]/);
    assert.deepEqual([error.row, error.written], [2, 0]);
  }
  for (const row of [null, undefined, '{"n":1}', 5, Buffer.from('{"n":1}\n')]) {
    assert.match((await failure(outrigger.insertRows(table, [row]), "bad_payload")).message, /neither an object nor/);
  }
  await failure(outrigger.insertRows(table, [{ n: NaN }]), "rejected");
  await assert.rejects(outrigger.insertRows(table, { n: 1 }), TypeError);
  const bytes = Readable.from([jsonLines(numbered(2))], { objectMode: false });
  await assert.rejects(outrigger.insertRows(table, bytes, { skipBadRows: true }), /a stream of bytes/);
  assert.equal(await db.count(table), 0);
});

test("columns, settings and a dedupToken pass through", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  await outrigger.insertRows(table, [["a", 1]], { columns: ["s", "n"] });
  await assert.rejects(outrigger.insertRows(table, [{ n: 2, extra: 1 }]), /extra/);
  await outrigger.insertRows(table, [{ n: 2, extra: 1 }], { settings: { input_format_skip_unknown_fields: true } });
  for (const form of [FORMS.array, FORMS.buffer]) {
    await outrigger.insertRows(table, form(numbered(3000, 200)), { dedupToken: "once" });
  }
  assert.equal(await db.count(table), 3002);
});

test("options too long for a frame fail their own call, and not the connection", async (t) => {
  const options = { key: "k", columns: Array(70_000).fill("n") };
  const error = await failure(client(t, { socket }).insertRows("t", [[1]], options), "too_large");
  assert.deepEqual([error.key, error.written], ["k", 0]);
});

test("a key that is reused for other, longer rows stores none of them", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  await outrigger.insertRows(table, numbered(2000, 200), { key: "k" });
  await failure(outrigger.insertRows(table, jsonLines(numbered(9000, 200)), { key: "k" }), "key_reused");
  assert.equal(await db.count(table), 2000);
});

test("a job that builds its rows anew is a duplicate only if all of it is stored", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  const build = (count) => numbered(count).map(({ n }) => ({ n, s: randomUUID().repeat(6) }));
  const rebuilt = (key) => ({ key, onKeyReuse: "duplicate" });
  assert.deepEqual(await outrigger.insertRows(table, build(3000), rebuilt("whole")), receipt(3000));
  for (const [name, form] of Object.entries(FORMS)) {
    const again = await outrigger.insertRows(table, form(build(9000)), rebuilt("whole"));
    assert.deepEqual(again, receipt(3000, { duplicate: true }), name);
  }
  const { written } = await failure(
    outrigger.insertRows(table, [...build(3000), Symbol()], rebuilt("part")),
    "bad_payload",
  );
  const error = await failure(outrigger.insertRows(table, build(3000), rebuilt("part")), "key_reused");
  assert.deepEqual([written > 0, error.earlierStored, await db.count(table)], [true, undefined, 3000 + written]);
  await assert.rejects(outrigger.insertRows(table, [], { onKeyReuse: "ignore" }), /"error" or "duplicate"/);
});

test("rows with a dedupToken stop at the payload limit, however long the input", async (t) => {
  const outrigger = client(t, { socket, maxPayloadBytes: 1 << 20 });
  function* endless() {
    for (;;) yield { n: 1 };
  }
  const error = await failure(outrigger.insertRows("t", endless(), { dedupToken: "x" }), "too_large");
  assert.match(error.message, /1048576 bytes/);
});

for (const name of ["array", "buffer"]) {
  test(`indexes count over the whole ${name}`, async (t) => {
    const outrigger = client(t, { socket });
    const rows = numbered(5000, 200);
    rows[4321].n = "bad";
    const table = await db.table();
    const error = await failure(outrigger.insertRows(table, FORMS[name](rows)), "rejected");
    assert.equal(error.row, 4322);
    assert.match(error.message, /row 4322\b/);
    assert.ok(error.written > 3000);
    assert.equal(error.written, await db.count(table));
    await outrigger.insertRows(table, FORMS[name](rows), { key: error.key, skipBadRows: true });
    assert.equal(await db.count(table), 4999);

    rows[0].n = "bad";
    for (const index of [1, 2000]) rows[index].n = name === "array" ? new Date(NaN) : "bad";
    const stored = await outrigger.insertRows(await db.table(), FORMS[name](rows), { skipBadRows: true });
    assert.deepEqual([stored.rows, stored.rejected.map(({ index }) => index)], [4996, [0, 1, 2000, 4321]]);
  });
}

test("a caller may empty its array, or reuse its row, as soon as it has handed it over", async (t) => {
  const outrigger = client(t, { socket });
  const table = await db.table();
  const rows = numbered(3000, 200);
  const call = outrigger.insertRows(table, rows);
  rows.length = 0;
  function* reused(row = { n: 3000 }) {
    for (; row.n < 4000; row.n++) yield row;
  }
  await Promise.all([call, outrigger.insertRows(table, reused())]);
  assert.deepEqual(await db.query(`SELECT toUInt32(uniqExact(n)) FROM ${table}`), [[4000]]);
});

test("an iterable that throws ends the call with what was written", async (t) => {
  const table = await db.table();
  const cause = new Error("disk gone");
  async function* broken() {
    yield* numbered(3000, 200);
    throw cause;
  }
  const error = await failure(client(t, { socket }).insertRows(table, broken()), "bad_payload");
  assert.equal(error.cause, cause);
  assert.ok(error.written > 0);
  assert.equal(error.written, await db.count(table));
});

test("the client's timeout bounds a pause of the input, and a call's own bounds all of it", async (t) => {
  const outrigger = client(t, { socket, timeout: 1500 });
  const table = await db.table();
  const cleaned = [];
  async function* slow(name, count, pauseMs) {
    try {
      for (let n = 0; n < count; n++) yield await sleep(pauseMs, { n }, { ref: false });
    } finally {
      cleaned.push(name);
    }
  }
  const [steady] = await Promise.all([
    outrigger.insertRows(table, slow("steady", 18, 100)),
    failure(outrigger.insertRows(table, slow("stalled", 1, 60_000)), "timeout"),
    failure(outrigger.insertRows(table, slow("bounded", 1000, 10), { timeout: 200 }), "timeout"),
  ]);
  assert.deepEqual(steady, receipt(18));
  assert.deepEqual(cleaned, ["bounded", "steady"]);
});
