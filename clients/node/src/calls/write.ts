import { optional, text } from "../arguments";
import type { Header } from "../link/frames";
import { type Failure, Handoff, type Owner, promisesNotTaken } from "../link/handoff";
import { inDoubt } from "../link/link";
import type { InsertOptions, Receipt } from "../types";
import { Acceptance } from "./accepted";
import { Call } from "./call";
import type { Context } from "./context";

/**
 * A call that stores rows, as one handoff or as several pieces under one key. It settles only when
 * each has ended, so that `written` is all that is known to have landed.
 */
export abstract class Write extends Call<Receipt> implements Owner {
  protected readonly total: Receipt = { rows: 0, rejected: [], duplicate: true, maybeDuplicated: false };
  /** The pieces handed to the link so far, and those among them that wait for room in the sidecar. */
  protected pieces = 0;
  protected unaccepted = 0;
  /** No further piece will be handed over. */
  protected complete = false;
  /** The piece that last found room was new to the sidecar, and no duplicate. */
  protected lastWasNew = false;
  readonly #name: "insert" | "insertRows";
  readonly #header: Header;
  readonly #lane: string;
  readonly #key: string;
  readonly #hasCallersKey: boolean;
  readonly #acceptance = new Acceptance(this.promise);
  readonly #open = new Set<Handoff>();
  #failure: { failure: Failure; piece: number } | undefined;
  /** The sidecar has accepted or answered a piece. */
  #taken = false;
  /** The pieces that a sidecar that is switched off has turned down. */
  #disowned = 0;
  #allHanded = false;
  #hurried = false;
  #inFallback = false;

  constructor(context: Context, header: Header, options: Pick<InsertOptions, "key" | "timeout" | "abortSignal">) {
    super(context, options);
    const key = optional("key", options.key, text);
    this.#name = header.type as "insert" | "insertRows";
    this.#header = header;
    this.#lane = `${header.tenant ?? ""}\0${header.table ?? header.signal}\0`;
    this.#hasCallersKey = key !== undefined;
    this.#key = header.key = key ?? context.keys.make();
  }

  /** Whether a sidecar may hold any of this call's rows. */
  get mayBeTaken(): boolean {
    if (this.#taken) return true;
    for (const handoff of this.#open) {
      if (handoff.mayBeTaken) return true;
    }
    return false;
  }

  /** Has a flush follow the call's handoffs, those that are yet to be sent too. */
  hurry(): void {
    this.#hurried = true;
    for (const handoff of this.#open) handoff.hurried = true;
  }

  stop(failure: Failure): void {
    if (this.#inFallback) {
      const message = `${failure.message} while the host's fallback ran`;
      this.fail({ ...failure, code: "unknown_outcome", message, key: this.#key, written: 0 });
      return;
    }
    // With every piece handed over, their own failures say more.
    if (!this.complete) this.giveUp(failure);
    for (const handoff of this.#open) this.context.link.withdraw(handoff, failure);
  }

  givesUp(outage: Failure): boolean {
    return (outage.divert !== undefined && this.#mayFallBack()) || this.outOfPatience;
  }

  onAccepted(handoff: Handoff): void {
    this.lastWasNew = handoff.accepted;
    this.#taken = true;
    if (--this.unaccepted === 0 && this.complete && !this.#failure) this.#acceptance.resolve();
    if (!this.complete) this.proceed();
  }

  onResult(handoff: Handoff, { receipt = {} }: Header): void {
    this.total.rows += receipt.rows ?? 0;
    this.total.duplicate &&= receipt.duplicate === true;
    this.total.maybeDuplicated ||= receipt.maybeDuplicated === true;
    this.onReceipt(handoff, receipt);
    this.#open.delete(handoff);
    if (!handoff.accepted) this.onAccepted(handoff);
    this.#finish();
  }

  onFailure(handoff: Handoff, failure: Failure): void {
    this.#open.delete(handoff);
    this.total.rows += failure.written ?? 0;
    if (failure.divert === "disabled") this.#disowned++;
    this.giveUp(failure, handoff.header.piece ?? 0);
  }

  protected run(): void {
    if (this.#hasCallersKey) this.context.keys.open(this.#lane + this.#key, this);
    const detour = this.detour(this.#name, this.#mayFallBack());
    if (detour) this.giveUp(detour);
    else this.proceed();
  }

  /** Hands over as many further pieces as the sidecar has room for. */
  protected abstract proceed(): void;

  /** Runs the host's fallback on the call's arguments. */
  protected abstract runFallback(): Promise<Receipt>;

  /** Whether the host has a fallback, and the call's input is still at hand for it. */
  protected canReplay(): boolean {
    return this.context.settings.fallback[this.#name] !== undefined;
  }

  /** Takes note of one piece's receipt. */
  protected onReceipt(_handoff: Handoff, receipt: Partial<Receipt>): void {
    this.total.rejected = receipt.rejected ?? [];
  }

  /** Restates the outcome in terms of the whole input, just before the call settles. */
  protected conclude(failure: Failure | undefined, _piece: number): Failure | undefined {
    return failure;
  }

  /** Hands the next piece to the link. */
  protected hand(body: Uint8Array, last: boolean, deadline: number): void {
    const piece = this.pieces++;
    const header = last && piece === 0 ? this.#header : { ...this.#header, piece };
    header.size = body.length;
    const handoff = new Handoff(this, header, body, this.#lane, deadline);
    handoff.hasCallersKey = this.#hasCallersKey;
    handoff.hurried = this.#hurried && last;
    this.complete = this.#allHanded = last;
    this.unaccepted++;
    this.#open.add(handoff);
    this.context.link.submit(handoff);
  }

  /** Hands over no further piece, and fails once those in flight have ended. */
  protected giveUp(failure: Failure, piece: number = this.pieces): void {
    const held = this.#failure;
    const [isDoubt, wasDoubt] = [failure, held?.failure].map((each) => each?.code === "unknown_outcome");
    // Doubt outranks a refusal, whose `written` would claim to be exact. Otherwise the earliest piece speaks.
    if (!held || (isDoubt === wasDoubt ? piece < held.piece : isDoubt)) this.#failure = { failure, piece };
    this.complete = true;
    this.#finish();
  }

  protected override resolve(receipt: Receipt): void {
    this.#acceptance.resolve();
    super.resolve(receipt);
  }

  protected override reject(error: unknown): void {
    if (!this.settled) this.#acceptance.reject(error);
    super.reject(error);
  }

  #keyIsKnown(): boolean {
    return this.#hasCallersKey && this.context.keys.known(this.#lane + this.#key, this);
  }

  #mayFallBack(): boolean {
    return this.canReplay() && !this.mayBeTaken && !this.#keyIsKnown();
  }

  #finish(): void {
    if (!this.complete || this.#open.size > 0 || this.settled || this.#inFallback) return;
    const held = this.#failure;
    const divert = held?.failure.divert;
    // A sidecar that says "disabled" does not know the piece, whatever the client remembers of its key.
    // That says nothing of further pieces, which an earlier call may have stored.
    const vouched = this.pieces > 0 && this.#disowned === this.pieces && (this.#allHanded || !this.#keyIsKnown());
    if (divert && this.canReplay() && (vouched || this.#mayFallBack())) {
      this.#release("none");
      this.#inFallback = true;
      this.context.fellBack(this.#name, divert);
      this.follow(() => this.runFallback());
      return;
    }
    let failure = this.conclude(held?.failure, held?.piece ?? 0);
    if (!failure) {
      if (this.#hasCallersKey) this.#release("all");
      this.resolve(this.total);
      return;
    }
    const written = this.total.rows;
    failure = this.restate(failure);
    if (promisesNotTaken(failure.code) && (written > 0 || (!vouched && this.#keyIsKnown()))) failure = inDoubt(failure);
    // A batch that has failed may be in the table all the same, as after a failed view.
    const mayBeStored = failure.code === "unknown_outcome" || (this.#taken && !promisesNotTaken(failure.code));
    this.#release(mayBeStored || written > 0 ? "unknown" : "none");
    this.fail({ ...failure, key: this.#key, written });
  }

  #release(stored: "all" | "none" | "unknown"): void {
    this.context.keys.close(this.#lane + this.#key, this, stored);
  }
}

/** Makes a receipt of whatever the host's fallback returned. */
export function receiptOf(result: unknown, rows: number): Receipt {
  const own = typeof result === "object" && !Array.isArray(result) ? result : undefined;
  return { rows, rejected: [], duplicate: false, maybeDuplicated: false, ...own };
}
