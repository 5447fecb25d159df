// Counts rows in the ClickHouse that the demo writes to.

const quote = (text) => `'${text.replace(/[\\']/g, "\\$&")}'`;

/** Runs a query over HTTP and returns its rows as arrays. The URL's path names the database. */
export async function query(address, sql) {
  const url = new URL(address);
  const target = new URL(`/?default_format=JSONCompact`, url.origin);
  target.searchParams.set("database", databaseOf(url));
  const authorization = `Basic ${Buffer.from(credentialsOf(url).join(":")).toString("base64")}`;
  const response = await fetch(target, {
    method: "POST",
    body: sql,
    headers: { authorization },
    signal: AbortSignal.timeout(30_000),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text ? JSON.parse(text).data : [];
}

function databaseOf(url) {
  return decodeURIComponent(url.pathname.slice(1)) || url.searchParams.get("database") || "default";
}

function credentialsOf({ username, password, searchParams }) {
  return [
    decodeURIComponent(username) || searchParams.get("username") || "default",
    decodeURIComponent(password) || searchParams.get("password") || "",
  ];
}

/** Whether Node can query this URL by itself. */
export function isHttp(address) {
  return /^https?:/i.test(address);
}

/** Returns a URL without its password and parameters. */
export function display(address) {
  const { protocol, host, pathname } = new URL(address);
  return `${protocol}//${host}${pathname}`;
}

/**
 * Returns the row count of each MergeTree table of the database. Node does not speak ClickHouse's TCP
 * protocol, so such a server is asked through `relay`, the HTTP address of the embedded one.
 */
export async function countRows(address, relay) {
  const url = new URL(address);
  const remote = url.searchParams.get("secure") === "true" ? "remoteSecure" : "remote";
  const tables = relay
    ? `${remote}(${[url.host, "system.tables", ...credentialsOf(url)].map(quote).join(", ")})`
    : "system.tables";
  const sql = `SELECT name, total_rows FROM ${tables} WHERE database = ${quote(databaseOf(url))} AND total_rows > 0`;
  return new Map((await query(relay ?? address, sql)).map(([name, rows]) => [name, Number(rows)]));
}
