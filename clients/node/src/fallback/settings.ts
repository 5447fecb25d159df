// The settings that the sidecar gives an insert of JSON rows. A test holds the two lists together.
import { OutriggerError } from "../errors";

/** With another value, a receipt could be untrue, or a refused insert could leave rows behind. */
const PINNED: Readonly<Record<string, string>> = {
  async_insert: "0",
  wait_for_async_insert: "1",
  distributed_foreground_insert: "1",
  insert_distributed_sync: "1",
  skip_unavailable_shards: "0",
  materialized_views_ignore_errors: "0",
  input_format_allow_errors_num: "0",
  input_format_allow_errors_ratio: "0",
  input_format_native_allow_types_conversion: "0",
  timeout_overflow_mode: "throw",
  read_overflow_mode: "throw",
  max_insert_delayed_streams_for_parallel_write: "1000000000",
  insert_deduplicate: "1",
  deduplicate_insert: "enable",
  deduplicate_blocks_in_dependent_materialized_views: "1",
  insert_distributed_one_random_shard: "0",
  replace_running_query: "0",
  input_format_parallel_parsing: "0",
  use_strict_insert_block_limits: "0",
  max_insert_block_size: "1000000000",
  max_insert_block_size_bytes: "0",
  min_insert_block_size_rows: "1000000000",
  min_insert_block_size_bytes: "1000000000000",
  input_format_max_block_size_bytes: "0",
  input_format_max_block_wait_ms: "0",
  input_format_connection_handling: "0",
};

/** A call may have its own value of these. */
const DEFAULTS: Readonly<Record<string, string>> = {
  async_insert_max_data_size: "1",
  throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert: "0",
  date_time_input_format: "best_effort",
  input_format_skip_unknown_fields: "0",
  input_format_json_ignore_unknown_keys_in_named_tuple: "0",
  input_format_defaults_for_omitted_fields: "1",
  input_format_try_infer_dates: "0",
  input_format_try_infer_datetimes: "0",
  insert_keeper_max_retries: "2",
};

/** Hosts set these for their own inserts. They are accepted and left out. */
const WITHOUT_EFFECT = [
  "async_insert",
  "wait_for_async_insert",
  "async_insert_max_data_size",
  "throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert",
  "max_insert_delayed_streams_for_parallel_write",
  "wait_end_of_query",
  "http_wait_end_of_query",
  "send_progress_in_http_headers",
  "enable_http_compression",
];

const REFUSED = ["insert_deduplication_token", "max_insert_block_size_rows", "profile", "dialect"];

/** Returns a call's settings together with ours, less those of ours that the server lacks. */
export function insertSettings(own: Record<string, string>, lacked: ReadonlySet<string>): Map<string, string> {
  const settings = new Map(Object.entries({ ...PINNED, ...DEFAULTS }).filter(([name]) => !lacked.has(name)));
  for (const [name, value] of Object.entries(own)) {
    if (WITHOUT_EFFECT.includes(name)) continue;
    const reason = objection(name, value);
    if (reason) throw new OutriggerError("misconfigured", `the setting ${JSON.stringify(name)} is refused: ${reason}`);
    if (!Object.hasOwn(PINNED, name)) settings.set(name, value);
  }
  return settings;
}

/** Whether a setting goes with a call only because we add it, so that it may be left out. */
export function isOnlyOurs(name: string, own: Record<string, string>): boolean {
  if (Object.hasOwn(PINNED, name)) return true;
  return Object.hasOwn(DEFAULTS, name) && (!Object.hasOwn(own, name) || WITHOUT_EFFECT.includes(name));
}

function objection(name: string, value: string): string | undefined {
  if (!/^[A-Za-z_]\w*$/.test(name)) return "a setting's name has only letters, digits and underscores";
  if (REFUSED.includes(name)) return "it would undo the settings that keep inserts safe";
  if (!Object.hasOwn(PINNED, name) || plainValue(value) === PINNED[name]) return undefined;
  return `unless it is ${PINNED[name]}, a receipt could be untrue`;
}

/** Undoes the other spellings of a value that ClickHouse accepts. */
function plainValue(value: string): string {
  const plain = value.replace(/^[ ']+|[ ']+$/g, "").toLowerCase();
  if (plain === "true") return "1";
  return plain === "false" || plain === "0.0" ? "0" : plain;
}
