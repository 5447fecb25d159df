/** A name in quotes of any kind. */
const PART = /`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s.source;
const QUOTED = new RegExp(`^(?:${PART})$`, "s");
const QUALIFIED = new RegExp(`^(${PART}|[^.\`"']+)\\.(.*)$`, "s");

function quote(text: string, mark: string): string {
  return mark + text.replaceAll("\\", "\\\\").replaceAll(mark, `\\${mark}`) + mark;
}

function quoteName(name: string): string {
  return quote(name, "`");
}

function unquote(name: string): string {
  return QUOTED.test(name) ? name.slice(1, -1).replace(/\\(.)/gs, "$1") : name;
}

/** Returns an INSERT for JSON lines. The table is `name` or `database.name`, and either may be in quotes. */
export function insertStatement(table: string, columns: readonly string[], settings: Map<string, string>): string {
  const parts = QUALIFIED.exec(table)?.slice(1) ?? [table];
  const name = parts.map(unquote).map(quoteName).join(".");
  const list = columns.length > 0 ? ` (${columns.map(quoteName).join(", ")})` : "";
  const assignments = Array.from(settings, ([setting, value]) => `${setting}=${quote(value, "'")}`);
  const format = columns.length > 0 ? "JSONCompactEachRow" : "JSONEachRow";
  // The settings are in the text, since that is all that some proxies pass on.
  return `INSERT INTO ${name}${list} SETTINGS ${assignments.join(",")} FORMAT ${format}`;
}
