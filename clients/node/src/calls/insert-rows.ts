import { optional, refuseUnknown, text, textList, textMap } from "../arguments";
import { OutriggerError } from "../errors";
import { Handover } from "../fallback/handover";
import type { Stored } from "../fallback/keys";
import type { Header } from "../link/frames";
import type { Failure, WireCall } from "../link/wire-call";
import { LineSource } from "../rows/line-source";
import { ObjectSource } from "../rows/object-source";
import { type Piece, RowError, type Source } from "../rows/source";
import { inTurn } from "../turns";
import type { InsertRowsOptions, Receipt, Rejection, Rows } from "../types";
import { CALL_OPTIONS } from "./call";
import type { Context } from "./context";
import { receiptOf, WRITE_OPTIONS, Write } from "./write";

const INSERT_ROWS_OPTIONS = [...CALL_OPTIONS, ...WRITE_OPTIONS, "tenant", "columns", "settings", "dedupToken"];

/** Pieces that may wait for room in the sidecar. The input is read no further ahead than this. */
const MAX_UNACCEPTED = 4;

/** `insertRows`: rows of any number, read and sent a piece at a time. */
export class InsertRowsCall extends Write {
  readonly #table: string;
  readonly #options: InsertRowsOptions;
  readonly #source: Source;
  /** A `timeout` of the call's own bounds all of it. The client's bounds each piece and each pause of the input. */
  readonly #deadline: number | undefined;
  /** The rows that the sidecar left out, by piece. */
  readonly #rejections: Rejection[][] = [];
  #reading = false;
  #stallTimer: NodeJS.Timeout | undefined;

  constructor(context: Context, table: string, rows: Rows, options: InsertRowsOptions) {
    refuseUnknown("insertRows", options, INSERT_ROWS_OPTIONS);
    const header: Header = {
      type: "insertRows",
      table: text("table", table),
      tenant: optional("tenant", options.tenant, text),
      columns: optional("columns", options.columns, textList),
      settings: optional("settings", options.settings, textMap),
      dedupToken: optional("dedupToken", options.dedupToken, text),
    };
    super(context, header, options);
    this.#table = table;
    this.#options = options;
    this.#deadline = typeof options.timeout === "number" ? performance.now() + this.timeout : undefined;
    const uncut = header.dedupToken !== undefined;
    this.#source = ArrayBuffer.isView(rows)
      ? new LineSource(rows, uncut)
      : new ObjectSource(rows, {
          uncut,
          limits: context.link,
          skipBadRows: header.skipBadRows === true,
          keepPulled: context.settings.fallback.insertRows !== undefined,
        });
  }

  protected proceed(): void {
    if (this.pieces === 1) this.#source.commit();
    if (!this.#wantsPiece()) return;
    this.#reading = true;
    // A short input is taken at once, so that its caller may change it as soon as the call returns.
    if (this.pieces === 0) this.#read();
    else inTurn(this.#read);
  }

  protected override canReplay(): boolean {
    return super.canReplay() && this.#source.replayable;
  }

  protected override onReceipt(piece: WireCall, { rejected }: Partial<Receipt>): void {
    if (rejected?.length) this.#rejections[piece.number] = rejected;
    this.#source.recycle(piece.body);
  }

  protected override conclude(failure: Failure | undefined, failedPiece: number): Failure | undefined {
    clearTimeout(this.#stallTimer);
    if (failure) {
      this.#source.close();
      return failure.row && failedPiece < this.pieces ? this.#rebase(failure, failure.row, failedPiece) : failure;
    }
    const { skipped } = this.#source;
    if (skipped.length > 0 || this.#rejections.length > 0) {
      this.total.rejected = [...skipped, ...this.#rejectedBySidecar()].sort(byIndex);
    }
    return undefined;
  }

  protected async runFallback(wantsDigest: boolean): Promise<Stored> {
    clearTimeout(this.#stallTimer);
    const { fallback } = this.context.settings;
    const { tenant, key, columns } = this.#options;
    if (tenant && fallback.insertRows?.length === 2) {
      const message = `fallback.insertRows takes no options, so it cannot serve the tenant ${JSON.stringify(tenant)}`;
      throw new OutriggerError("misconfigured", `${message}; use clickhouseFallback`, { key, written: 0 });
    }
    const handover = new Handover(this.#source.replay(), columns);
    // The fallback may change the rows that it is given.
    const digestBefore = wantsDigest ? handover.digest() : undefined;
    const result = await fallback.insertRows?.(this.#table, handover.rows, this.#options);
    const isCounted = typeof (result as Partial<Receipt> | undefined)?.rows === "number";
    const doubt = isCounted ? undefined : handover.doubt();
    if (doubt) {
      const message = `fallback.insertRows did not say how many rows it stored, and ${doubt}`;
      const remedy = "use clickhouseFallback, or return { rows }";
      throw new OutriggerError("unknown_outcome", `${message}; ${remedy}`, { key, written: 0 });
    }
    const digest = wantsDigest ? (digestBefore ?? handover.digest()) : undefined;
    return { receipt: receiptOf(result, handover.arrayLength ?? 0), digest };
  }

  protected digest(): Promise<string | undefined> {
    return new Handover(this.#source.replay(), this.#options.columns).read();
  }

  protected override dropInput(): void {
    clearTimeout(this.#stallTimer);
    this.#source.close();
  }

  /** Returns the sidecar's rejections, with indexes that count over the whole input. */
  #rejectedBySidecar(): Rejection[] {
    const firstRows = this.#source.firstRows();
    const toInput = inputIndexes(this.#source.skipped);
    return this.#rejections.flatMap((rejected, piece) =>
      rejected.sort(byIndex).map(({ index = 0, message }) => ({ index: toInput(firstRows[piece] + index), message })),
    );
  }

  #rebase(failure: Failure, rowInPiece: number, piece: number): Failure {
    const before = this.#source.firstRows()[piece];
    const row = inputIndexes(this.#source.skipped)(before + rowInPiece - 1) + 1;
    const mention = new RegExp(`\\brow ${rowInPiece}\\b`);
    const message = mention.test(failure.message)
      ? failure.message.replace(mention, `row ${row}`)
      : `row ${row}: ${failure.message}`;
    return { ...failure, row, message };
  }

  /** A piece goes alone until the one before it was new, so that a repeated call stops where its bytes differ. */
  #wantsPiece(): boolean {
    return !this.complete && !this.#reading && this.unaccepted < (this.lastWasNew ? MAX_UNACCEPTED : 1);
  }

  /** Reads one slice of the input, and returns whether that goes on after it returns. */
  readonly #read = (): boolean => {
    if (this.complete) return false;
    try {
      const piece = this.inScope(() => this.#source.read());
      if (!(piece instanceof Promise)) {
        this.#onSlice(piece);
        return false;
      }
      this.#watchForStall();
      piece.then(
        (slice) => this.#onSlice(slice),
        (error) => this.#onBadInput(error),
      );
    } catch (error) {
      this.#onBadInput(error);
    }
    return true;
  };

  #onSlice(piece: Piece | undefined): void {
    clearTimeout(this.#stallTimer);
    if (this.complete) return;
    const now = performance.now();
    if ((this.pieces > 0 || !piece) && now > (this.#deadline ?? now)) {
      this.giveUp({ code: "timeout", message: "the call's timeout passed before all its rows were read" });
      return;
    }
    if (piece) this.submitPiece(piece.body, piece.last, this.#deadline ?? now + this.timeout);
    this.#reading = false;
    if (!this.#wantsPiece()) return;
    this.#reading = true;
    inTurn(this.#read);
  }

  #onBadInput(error: unknown): void {
    if (this.complete) return;
    if (error instanceof RowError) {
      this.giveUp({ code: error.code, message: error.message, row: error.row, cause: error.cause });
    } else {
      const message = `reading the rows failed: ${error instanceof Error ? error.message : String(error)}`;
      this.giveUp({ code: "bad_payload", message, cause: error });
    }
  }

  #watchForStall(): void {
    const before = this.#source.count();
    this.#stallTimer = setTimeout(
      () => {
        if (this.#deadline === undefined && this.#source.count() > before) this.#watchForStall();
        else this.stop({ code: "timeout", message: "the call timed out waiting for its next row" });
      },
      this.#deadline === undefined ? this.timeout : Math.max(1, this.#deadline - performance.now()),
    );
  }
}

function byIndex(a: Rejection, b: Rejection): number {
  return a.index - b.index;
}

/** Returns a function from rising indexes among the rows sent to indexes in the input, which has the skipped rows too. */
function inputIndexes(skipped: readonly Rejection[]): (sent: number) => number {
  let passed = 0;
  return (sent) => {
    while (passed < skipped.length && skipped[passed].index <= sent + passed) passed++;
    return sent + passed;
  };
}
