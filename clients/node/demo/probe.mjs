// Loaded into the example host, to report its event loop to the demo.
import { monitorEventLoopDelay } from "node:perf_hooks";

const RESOLUTION_MS = 10;
const delay = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
delay.enable();

/** The histogram holds the time between ticks, of which the resolution is no delay. */
const lateMs = (percentile) => Math.max(0, delay.percentile(percentile) / 1e6 - RESOLUTION_MS);

process.on("message", () => {
  process.send({ medianMs: lateMs(50), p99Ms: lateMs(99) });
  delay.reset();
});
process.on("disconnect", () => process.exit());
process.channel.unref();
