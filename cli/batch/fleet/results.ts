// A batch's results on disk: a folder for each task. Its result.json is written last, and says that the rest is whole.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { checked } from "../../settings/file.ts";
import { readLines } from "../../settings/lines.ts";
import { Version } from "../../settings/schema.ts";
import { json } from "../../view/text.ts";
import type { Engine, Ticket } from "./engine.ts";
import { FILES, type FileName, type Report } from "./orders.ts";
import { folderOf } from "./tasks.ts";

const RESULT = "result.json";
const Stored = z.looseObject({ version: Version, temporalId: z.string() });

export interface TaskResult extends Omit<Report, "files"> {
  type: "task";
  id: string;
  temporalId: string;
  /** The paths of its files. */
  patch: string | null;
  evidence: string | null;
  answer: string | null;
  log: string | null;
}

export class Results {
  readonly directory: string;

  constructor(directory: string) {
    this.directory = resolve(directory);
  }

  create(): void {
    try {
      mkdirSync(this.directory, { recursive: true });
    } catch (error) {
      throw new Refusal(`${this.directory} cannot be made: ${messageOf(error)}. Name another folder with --out.`);
    }
  }

  /** It outlasts Temporal's own record. */
  saved(ticket: Ticket): TaskResult | undefined {
    const path = this.#path(ticket, RESULT);
    if (!existsSync(path)) return undefined;
    const [stored] = readLines(path, "Delete it, to fetch it again.", (data, where) => checked(Stored, data, where));
    return stored?.temporalId === ticket.key ? this.resultOf(ticket, stored as unknown as Report) : undefined;
  }

  async save(ticket: Ticket, report: Report, engine: Engine): Promise<TaskResult> {
    rmSync(this.#path(ticket, RESULT), { force: true });
    for (const name of FILES) {
      const parcel = report.files[name];
      if (parcel) writeDurably(this.#path(ticket, name), await engine.unpack(parcel));
      else rmSync(this.#path(ticket, name), { force: true });
    }
    const result = this.resultOf(ticket, report);
    writeDurably(this.#path(ticket, RESULT), Buffer.from(`${json(result)}\n`));
    return result;
  }

  resultOf(ticket: Ticket, { files: _, ...report }: Report): TaskResult {
    const file = (name: FileName): string | null =>
      existsSync(this.#path(ticket, name)) ? this.#path(ticket, name) : null;
    return {
      ...{ type: "task", id: ticket.order.task.id, ...report, temporalId: ticket.key },
      ...{ patch: file("changes.patch"), evidence: file("evidence.json") },
      ...{ answer: file("answer.md"), log: file("log.jsonl") },
    };
  }

  #path({ order }: Ticket, name: string): string {
    return join(this.directory, folderOf(order.task.id), name);
  }
}
