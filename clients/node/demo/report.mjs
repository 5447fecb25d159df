// What the demo prints: a bar on a terminal, plain lines in a pipe.

const BAR_COLUMNS = 30;
const LABEL_COLUMNS = 37;
const terminal = process.stdout.isTTY && process.env.TERM !== "dumb";

const grouped = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 1 });
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Prints a line, over the progress bar if there is one. */
export function say(text = "") {
  process.stdout.write(`${terminal ? "\r\x1b[K" : ""}${text}\n`);
}

/** Prints a label and its value, in columns. */
export function sayField(label, value, columns = LABEL_COLUMNS) {
  say(`  ${label.padEnd(columns - 1)} ${value}`);
}

/** Shows how much is sent, and how much of that the sidecar has queued. */
export class Progress {
  #total = 0;
  #unit = "";
  #sent = 0;
  #queued = 0;

  start(total, unit) {
    this.#total = total;
    this.#unit = unit;
    this.#draw(false);
  }

  sent() {
    this.#sent++;
    this.#draw(this.#sent < this.#total && this.#sent % Math.ceil(this.#total / 4) === 0);
  }

  queued() {
    this.#queued++;
    this.#draw(false);
  }

  end() {
    say(this.#line());
  }

  #draw(milestone) {
    if (terminal) process.stdout.write(`\r\x1b[K${this.#line()}`);
    else if (milestone) say(this.#line());
  }

  #line() {
    const cells = (count) => Math.floor((BAR_COLUMNS * count) / this.#total);
    const bar = "█".repeat(cells(this.#queued)).padEnd(cells(this.#sent), "▒").padEnd(BAR_COLUMNS, "·");
    return `  ${terminal ? `${bar}  ` : ""}${this.#sent} of ${this.#total} ${this.#unit} sent, ${this.#queued} queued`;
  }
}

/** Prints the outcome. `counts` has the rows that each table gained, or is undefined if ClickHouse would not say. */
export function report({ counts, tables, cpuMicros, delay }) {
  const sum = (field) => tables.reduce((total, table) => total + table[field], 0);
  if (sum("rows") === 0) {
    say("\nNo rows were stored.");
    return;
  }
  const written = tables.filter(({ rows }) => rows > 0).sort((a, b) => a.table.localeCompare(b.table));
  const allCounted = written.every(({ table }) => counts?.has(table));
  say(allCounted ? "\nRows counted in ClickHouse" : "\nRows by the sidecar's receipts, as ClickHouse gave no count");
  for (const { table, rows } of written) sayField(table, `${allCounted ? counts.get(table) : rows}`.padStart(7));

  say("\nWhat it took");
  const parts = `${grouped(sum("compactParts"))} Compact, ${grouped(sum("wideParts"))} Wide`;
  const inserts = counted(sum("batches"), "insert");
  sayField("Parts", sum("compactParts") + sum("wideParts") > 0 ? `${parts}, from ${inserts}` : `from ${inserts}`);
  const few = sum("rows") < 10_000 ? " (mostly set-up, with so few)" : "";
  sayField("Sidecar CPU per item", `${grouped(cpuMicros / sum("rows"))} µs${few}`);
  sayField("Host's event-loop delay", `${grouped(delay.medianMs)} ms median, ${grouped(delay.p99Ms)} ms p99`);
}
