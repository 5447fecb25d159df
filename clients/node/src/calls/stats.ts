import type { Header } from "../link/frames";
import type { WireCall } from "../link/wire-call";
import type { QueueStats, SidecarStats, Stats } from "../types";
import { Query } from "./query";

const EMPTY_QUEUE: QueueStats = {
  calls: 0,
  oldestMs: 0,
  bytes: 0,
  maxBytes: 0,
  refused: 0,
  refusedTotal: 0,
  maybeDuplicatedTotal: 0,
};

/** `stats`: the client's counters, and the sidecar's if it answers. */
export class StatsCall extends Query<Stats> {
  givesUp(): boolean {
    return true;
  }

  onResult(_: WireCall, { stats }: Header): void {
    // Go sends an empty map or list as nil, and leaves out the queue's zeros.
    this.#report(
      stats
        ? {
            ...stats,
            calls: { ...stats.calls },
            errors: { ...stats.errors },
            skipped: { ...stats.skipped },
            tables: stats.tables ?? [],
            queue: { ...EMPTY_QUEUE, ...stats.queue },
          }
        : null,
    );
  }

  onFailure(): void {
    this.#report(null);
  }

  protected run(): void {
    const { link, settings, closingAt } = this.context;
    if (link.connected || (settings.disabled.size === 0 && closingAt === undefined)) this.ask({ type: "stats" });
    else this.#report(null);
  }

  #report(sidecar: SidecarStats | null): void {
    const { state, breaker, link, counters } = this.context;
    const { calls, bytes, queued } = link.bounds;
    this.resolve({
      state,
      breaker: breaker.state,
      inFlight: { calls, bytes },
      queued,
      ...structuredClone(counters),
      resent: link.resent,
      sidecar,
    });
  }
}
