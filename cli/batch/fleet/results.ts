// A batch's results on disk: a folder for each task. Its result.json is written last, and says that the rest is whole.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { validate } from "../../settings/file.ts";
import { readJsonLines } from "../../settings/json-lines.ts";
import { Version } from "../../settings/schema.ts";
import { json } from "../../view/text.ts";
import { RESULT_FILES, type ResultFileName, type TaskReport } from "./protocol.ts";
import { toFolderName } from "./task-file.ts";
import type { KeyedTask, TemporalClient } from "./temporal-client.ts";

const RESULT = "result.json";
const Stored = z.looseObject({ version: Version, temporalId: z.string() });

export interface TaskResult extends Omit<TaskReport, "files"> {
  type: "task";
  id: string;
  temporalId: string;
  /** The next four are the paths of the task's files. */
  patch: string | null;
  evidence: string | null;
  answer: string | null;
  log: string | null;
}

export class ResultsFolder {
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

  /** Returns the result that is on disk, which outlasts Temporal's own record of the task. */
  readSaved(keyed: KeyedTask): TaskResult | undefined {
    const path = this.#path(keyed, RESULT);
    if (!existsSync(path)) return undefined;
    const [stored] = readJsonLines(path, "Delete it, to fetch it again.", (data, where) =>
      validate(Stored, data, where),
    );
    return stored?.temporalId === keyed.key ? this.#toResult(keyed, stored as unknown as TaskReport) : undefined;
  }

  async save(keyed: KeyedTask, report: TaskReport, temporal: TemporalClient): Promise<TaskResult> {
    rmSync(this.#path(keyed, RESULT), { force: true });
    for (const name of RESULT_FILES) {
      const packedFile = report.files[name];
      if (packedFile) writeDurably(this.#path(keyed, name), await temporal.unpack(packedFile));
      else rmSync(this.#path(keyed, name), { force: true });
    }
    const result = this.#toResult(keyed, report);
    writeDurably(this.#path(keyed, RESULT), Buffer.from(`${json(result)}\n`));
    return result;
  }

  #toResult(keyed: KeyedTask, { files: _, ...report }: TaskReport): TaskResult {
    const findFile = (name: ResultFileName): string | null => {
      const path = this.#path(keyed, name);
      return existsSync(path) ? path : null;
    };
    return {
      type: "task",
      id: keyed.input.task.id,
      ...report,
      temporalId: keyed.key,
      patch: findFile("changes.patch"),
      evidence: findFile("evidence.json"),
      answer: findFile("answer.md"),
      log: findFile("log.jsonl"),
    };
  }

  #path({ input }: KeyedTask, name: string): string {
    return join(this.directory, toFolderName(input.task.id), name);
  }
}
