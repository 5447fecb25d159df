import { ack, flag, keyReuse, optional, text } from "../arguments";
import { OutriggerError } from "../errors";
import type { Stored, StoredEarlier } from "../fallback/keys";
import type { Header } from "../link/frames";
import { inDoubt } from "../link/link";
import { type Failure, type Owner, promisesNotTaken, WireCall } from "../link/wire-call";
import type { FallbackReason, InsertOptions, Receipt } from "../types";
import { Acceptance } from "./accepted";
import { Call } from "./call";
import type { Context } from "./context";

/** The options that both insert calls add to those of `rows`, or of any call. */
export const WRITE_OPTIONS = ["key", "onKeyReuse", "ack", "skipBadRows"];

const MIXED_WITH_EARLIER: Failure = {
  code: "key_reused",
  message: "this key was already used for other bytes, and this call's first rows were stored beside that call's",
};
const REUSED_AFTER_FALLBACK =
  "this key was already used for other bytes, and that call is stored; " +
  'give each call its own key or, if this is the same job again, set onKeyReuse to "duplicate"';

/**
 * A call that stores rows, whole or as several pieces under one key. It settles only when
 * each has ended, so that `written` is all that is known to have landed.
 */
export abstract class Write extends Call<Receipt> implements Owner {
  protected readonly total: Receipt = { rows: 0, rejected: [], duplicate: true, maybeDuplicated: false };
  /** The pieces submitted to the link so far, and those among them that wait for room in the sidecar. */
  protected pieces = 0;
  protected unaccepted = 0;
  /** No further piece will be submitted. */
  protected complete = false;
  /** The piece that last found room was new to the sidecar, and no duplicate. */
  protected lastWasNew = false;
  readonly #name: "insert" | "insertRows";
  readonly #header: Header;
  readonly #queueName: string;
  readonly #key: string;
  readonly #hasCallersKey: boolean;
  readonly #acceptance = new Acceptance(this.promise);
  readonly #open = new Set<WireCall>();
  #failure: { failure: Failure; piece: number } | undefined;
  /** A sidecar has accepted or answered a piece, or was lost while it held one. */
  #taken = false;
  /** The pieces that a sidecar that is switched off has turned down. */
  #disabledPieces = 0;
  /** The receipt of an earlier call with other bytes, which stands for all of this one. */
  #earlier: Partial<Receipt> | undefined;
  #allSubmitted = false;
  #wantsFlush = false;
  #inFallback = false;

  constructor(context: Context, header: Header, options: Omit<InsertOptions, "constants">) {
    super(context, options);
    const key = optional("key", options.key, text);
    this.#name = header.type as "insert" | "insertRows";
    this.#header = header;
    this.#queueName = `${header.tenant ?? ""}\0${header.table ?? header.signal}\0`;
    this.#hasCallersKey = key !== undefined;
    this.#key = key ?? context.keys.make();
    header.key = this.#key;
    const onKeyReuse = optional("onKeyReuse", options.onKeyReuse, keyReuse);
    header.onKeyReuse = this.#hasCallersKey ? onKeyReuse : undefined;
    header.ack = optional("ack", options.ack, ack);
    header.skipBadRows = optional("skipBadRows", options.skipBadRows, flag) || undefined;
  }

  /** Whether a sidecar may hold any of this call's rows. */
  get mayBeTaken(): boolean {
    if (this.#taken) return true;
    for (const piece of this.#open) {
      if (piece.mayBeTaken) return true;
    }
    return false;
  }

  /** Has a flush follow the call's pieces, those that are yet to be sent too. */
  flush(): void {
    this.#wantsFlush = true;
    for (const piece of this.#open) piece.wantsFlush = true;
  }

  stop(failure: Failure): void {
    if (this.#inFallback) {
      const message = `${failure.message} while the host's fallback ran`;
      this.fail({ ...failure, code: "unknown_outcome", message, key: this.#key, written: 0 });
      return;
    }
    // With every piece submitted, their own failures say more.
    if (!this.complete) this.giveUp(failure);
    for (const piece of this.#open) this.context.link.withdraw(piece, failure);
  }

  givesUp(outage: Failure): boolean {
    return (outage.divert !== undefined && this.#mayFallBack()) || this.outOfPatience;
  }

  onAccepted(piece: WireCall): void {
    this.lastWasNew = piece.accepted;
    this.#taken = true;
    this.unaccepted--;
    if (this.unaccepted === 0 && this.complete && !this.#failure) this.#acceptance.resolve();
    if (!this.complete) this.proceed();
  }

  onResult(piece: WireCall, { receipt = {}, whole }: Header): void {
    if (whole) {
      this.#earlier = receipt;
      this.complete = true;
    } else {
      addReceipt(this.total, receipt);
      this.onReceipt(piece, receipt);
    }
    this.#open.delete(piece);
    if (!piece.accepted) this.onAccepted(piece);
    this.#finish();
  }

  onFailure(piece: WireCall, failure: Failure): void {
    this.#open.delete(piece);
    this.total.rows += failure.written ?? 0;
    if (failure.divert === "disabled") this.#disabledPieces++;
    if (piece.takenEarlier) this.#taken = true;
    this.#noteFailure(failure, piece.number);
    this.#abandonPiecesAfter(piece, failure);
    this.#finish();
  }

  protected run(): void {
    if (this.#hasCallersKey) this.context.keys.open(this.#queueName + this.#key, this);
    if (this.#followEarlierFallback()) return;
    const detour = this.detour(this.#name, this.#mayFallBack());
    if (detour) this.giveUp(detour);
    else this.proceed();
  }

  /** Submits as many further pieces as the sidecar has room for. */
  protected abstract proceed(): void;

  /** Runs the host's fallback on the call's arguments. */
  protected abstract runFallback(wantsDigest: boolean): Promise<Stored>;

  /** Reads the call's input only to tell it from another's, as `runFallback` does. */
  protected abstract digest(): Promise<string | undefined>;

  /** Lets go of the input, of which no more is needed. */
  protected dropInput(): void {
    // A payload holds nothing open.
  }

  /** Whether the host has a fallback, and the call's input is still at hand for it. */
  protected canReplay(): boolean {
    return this.context.settings.fallback[this.#name] !== undefined;
  }

  /** Takes note of one piece's receipt. */
  protected onReceipt(_piece: WireCall, receipt: Partial<Receipt>): void {
    this.total.rejected = receipt.rejected ?? [];
  }

  /** Restates the outcome in terms of the whole input, just before the call settles. */
  protected conclude(failure: Failure | undefined, _piece: number): Failure | undefined {
    return failure;
  }

  /** Submits the next piece to the link. */
  protected submitPiece(body: Uint8Array, last: boolean, deadline: number): void {
    const number = this.pieces;
    const header = last && number === 0 ? this.#header : { ...this.#header, piece: number };
    header.size = body.length;
    const piece = new WireCall(this, header, body, this.#queueName, deadline);
    piece.hasCallersKey = this.#hasCallersKey;
    piece.isLastPiece = last && this.#name === "insertRows";
    piece.wantsFlush = this.#wantsFlush && last;
    this.complete = last;
    this.#allSubmitted = last;
    this.pieces++;
    this.unaccepted++;
    this.#open.add(piece);
    this.context.link.submit(piece);
  }

  /** Submits no further piece, and fails once those in flight have ended. */
  protected giveUp(failure: Failure): void {
    this.#noteFailure(failure, this.pieces);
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

  #noteFailure(failure: Failure, piece: number): void {
    const held = this.#failure;
    const isDoubt = failure.code === "unknown_outcome";
    const wasDoubt = held?.failure.code === "unknown_outcome";
    // Doubt outranks a refusal, whose `written` would claim to be exact. Otherwise the earliest piece speaks.
    if (!held || (isDoubt === wasDoubt ? piece < held.piece : isDoubt)) this.#failure = { failure, piece };
    this.complete = true;
  }

  /** A sidecar that never saw the failed piece would store the later ones ahead of it. */
  #abandonPiecesAfter(failed: WireCall, failure: Failure): void {
    if (failed.abandoned) return;
    const message = `an earlier piece failed: ${failure.message}`;
    for (const piece of this.#open) {
      if (piece.number <= failed.number) continue;
      this.context.link.abandon(piece, { code: "unavailable", message, cause: failure.cause });
    }
  }

  #keyIsKnown(): boolean {
    return this.#hasCallersKey && this.context.keys.known(this.#queueName + this.#key, this);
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
    const isNewToSidecar =
      this.pieces > 0 && this.#disabledPieces === this.pieces && (this.#allSubmitted || !this.#keyIsKnown());
    if (divert && this.canReplay() && (isNewToSidecar || this.#mayFallBack())) {
      if (!this.#followEarlierFallback()) this.#fallBack(divert);
      return;
    }
    let failure = this.#earlier
      ? this.#adoptEarlier(this.#earlier, held?.failure)
      : this.conclude(held?.failure, held?.piece ?? 0);
    if (!failure) {
      if (this.#hasCallersKey) this.#release("all");
      this.resolve(this.#marked(this.total));
      return;
    }
    const written = this.total.rows;
    failure = this.restate(failure);
    if (promisesNotTaken(failure.code) && (written > 0 || (!isNewToSidecar && this.#keyIsKnown())))
      failure = inDoubt(failure);
    // A batch that has failed may be in the table all the same, as after a failed view.
    const mayBeStored = failure.code === "unknown_outcome" || (this.#taken && !promisesNotTaken(failure.code));
    this.#release(mayBeStored || written > 0 ? "unknown" : "none");
    this.fail({ ...failure, key: this.#key, written });
  }

  /** Takes the earlier call's receipt for this one's, unless this one has stored rows of its own. */
  #adoptEarlier(receipt: Partial<Receipt>, failure: Failure | undefined): Failure | undefined {
    this.dropInput();
    if (failure) return failure;
    if (!this.total.duplicate) return MIXED_WITH_EARLIER;
    this.total.rows = 0;
    addReceipt(this.total, receipt);
    return undefined;
  }

  #fallBack(reason: FallbackReason): void {
    this.#release("none");
    this.#inFallback = true;
    this.context.fellBack(this.#name, reason);
    const run = Promise.resolve().then(() => this.inScope(() => this.runFallback(this.#hasCallersKey)));
    if (this.#hasCallersKey) this.context.fallbackKeys.begin(this.#queueName + this.#key, run);
    this.follow(async () => this.#marked((await run).receipt));
  }

  /** Settles the call by what the fallback has done with its key, and returns whether it had that key. */
  #followEarlierFallback(): boolean {
    const earlier = this.#hasCallersKey && this.context.fallbackKeys.find(this.#queueName + this.#key);
    if (!earlier) return false;
    this.#release("none");
    this.#inFallback = true;
    this.follow(async () => this.#repeat(await earlier).finally(() => this.dropInput()));
    return true;
  }

  async #repeat(earlier: StoredEarlier | undefined): Promise<Receipt> {
    const details = { key: this.#key, written: 0 };
    if (!earlier) {
      throw new OutriggerError(
        "unknown_outcome",
        "an earlier call with this key has just failed in the fallback",
        details,
      );
    }
    const { rows, maybeDuplicated, digest } = earlier;
    if (!this.#header.onKeyReuse && digest !== undefined && digest !== (await this.digest())) {
      throw new OutriggerError("key_reused", REUSED_AFTER_FALLBACK, { ...details, earlierStored: true });
    }
    return { rows, rejected: [], duplicate: true, maybeDuplicated };
  }

  /** Marks a receipt if a fallback that failed may have stored some of the same rows. */
  #marked(receipt: Receipt): Receipt {
    if (this.#hasCallersKey && this.context.fallbackKeys.inDoubt(this.#queueName + this.#key))
      receipt.maybeDuplicated = true;
    return receipt;
  }

  #release(stored: "all" | "none" | "unknown"): void {
    this.context.keys.close(this.#queueName + this.#key, this, stored);
  }
}

/** Adds a piece's counts and marks to the call's. The optional ones stay absent while they are false or 0. */
function addReceipt(total: Receipt, piece: Partial<Receipt>): void {
  total.rows += piece.rows ?? 0;
  total.duplicate &&= piece.duplicate === true;
  total.maybeDuplicated ||= piece.maybeDuplicated === true;
  if (piece.queued) total.queued = true;
  if (piece.expired) total.expired = (total.expired ?? 0) + piece.expired;
  if (piece.unlisted) total.unlisted = (total.unlisted ?? 0) + piece.unlisted;
}

/** Makes a receipt of whatever the host's fallback returned. */
export function receiptOf(result: unknown, rows: number): Receipt {
  const own = typeof result === "object" && !Array.isArray(result) ? result : undefined;
  return { rows, rejected: [], duplicate: false, maybeDuplicated: false, ...own };
}
