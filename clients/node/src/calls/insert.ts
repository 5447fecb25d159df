import { optional, refuseUnknown, textMap } from "../arguments";
import type { InsertOptions, Payload, Receipt } from "../types";
import type { Context } from "./context";
import { mappingRequest, ROWS_OPTIONS } from "./rows";
import { receiptOf, WRITE_OPTIONS, Write } from "./write";

const INSERT_OPTIONS = [...ROWS_OPTIONS, ...WRITE_OPTIONS, "settings"];

/** `insert`: one OTLP payload, which is never cut. */
export class InsertCall extends Write {
  readonly #payload: Payload;
  readonly #options: InsertOptions;
  readonly #body: Uint8Array;

  constructor(context: Context, payload: Payload, options: InsertOptions) {
    refuseUnknown("insert", options, INSERT_OPTIONS);
    const { header, body } = mappingRequest("insert", payload, options);
    super(context, { ...header, settings: optional("settings", options.settings, textMap) }, options);
    this.#payload = payload;
    this.#options = options;
    this.#body = body;
  }

  protected proceed(): void {
    this.submitPiece(this.#body, true, performance.now() + this.timeout);
  }

  protected async runFallback(): Promise<Receipt> {
    return receiptOf(await this.context.settings.fallback.insert?.(this.#payload, this.#options), 0);
  }
}
