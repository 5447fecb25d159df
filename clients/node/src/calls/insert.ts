import { createHash } from "node:crypto";
import { optional, refuseUnknown, textMap } from "../arguments";
import type { Stored } from "../fallback/keys";
import type { InsertOptions, Payload } from "../types";
import type { Context } from "./context";
import { mappingRequest, ROWS_OPTIONS } from "./rows";
import { receiptOf, WRITE_OPTIONS, Write } from "./write";

const INSERT_OPTIONS = [...ROWS_OPTIONS, ...WRITE_OPTIONS, "settings"];

/** `insert`: one OTLP payload, which is never cut. */
export class InsertCall extends Write {
  readonly #payload: Payload;
  readonly #options: InsertOptions;
  readonly #body: Uint8Array;
  readonly #constants: Record<string, string> | undefined;

  constructor(context: Context, payload: Payload, options: InsertOptions) {
    refuseUnknown("insert", options, INSERT_OPTIONS);
    const { header, body } = mappingRequest("insert", payload, options);
    super(context, { ...header, settings: optional("settings", options.settings, textMap) }, options);
    this.#payload = payload;
    this.#options = options;
    this.#body = body;
    this.#constants = header.constants;
  }

  protected proceed(): void {
    this.submitPiece(this.#body, true, performance.now() + this.timeout);
  }

  protected async runFallback(wantsDigest: boolean): Promise<Stored> {
    const result = await this.context.settings.fallback.insert?.(this.#payload, this.#options);
    return { receipt: receiptOf(result, 0), digest: wantsDigest ? await this.digest() : undefined };
  }

  protected async digest(): Promise<string> {
    const constants = Object.entries(this.#constants ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
    return createHash("sha256").update(JSON.stringify(constants)).update(this.#body).digest("base64");
  }
}
