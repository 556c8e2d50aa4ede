// Actions that wait for a client: OpenCode's permissions and questions.
import type { Asks as Bounds } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, argumentsOf } from "../../../client/actions.ts";
import type { Answer } from "../../../client/answers.ts";
import { HttpError } from "../http.ts";
import type { OpenCodeEvent } from "./conversions.ts";

type Kind = "permission" | "question";
export type PermissionReply = "once" | "always" | "reject";

const PERMISSIONS: Record<string, string> = {
  write: "edit",
  execute: "bash",
  verify: "bash",
  network: "webfetch",
  delegate: "task",
};
const VERDICTS = { once: "once", always: "session", reject: "refused" } as const;

interface Waiting {
  kind: Kind;
  shape: { id: string; sessionID: string };
  resolve(answer: Answer): void;
}

export class PendingQuestions {
  /** The broker asks for nothing beyond these. */
  readonly askable: Bounds;
  readonly #tell: (notice: OpenCodeEvent) => void;
  readonly #waiting = new Map<string, Waiting>();

  constructor(bounds: Bounds, tell: (notice: OpenCodeEvent) => void) {
    this.askable = bounds;
    this.#tell = tell;
  }

  list(kind: Kind): object[] {
    return [...this.#waiting.values()].flatMap((each) => (each.kind === kind ? each.shape : []));
  }

  ask(sessionID: string, messageID: string, action: ActionView, withdrawn: AbortSignal): Promise<Answer> {
    const kind = action.asked?.question ? "question" : "permission";
    const id = `${kind.slice(0, 3)}_${sessionID}_${action.action}`;
    const shape = { id, sessionID, tool: { messageID, callID: action.action }, ...detailOf(action, messageID) };
    withdrawn.addEventListener("abort", () => {
      if (this.#waiting.has(id)) kind === "question" ? this.answer(id) : this.permit(id, "reject");
    });
    return new Promise((resolve) => {
      this.#waiting.set(id, { kind, shape, resolve });
      this.#tell({ type: `${kind}.asked`, properties: shape });
      if (kind === "permission") this.#tell({ type: "permission.updated", properties: shape });
    });
  }

  permit(id: string, reply: PermissionReply, text?: string): void {
    const sessionID = this.#settle("permission", id, { verdict: VERDICTS[reply], text });
    this.#tell({
      type: "permission.replied",
      properties: { sessionID, requestID: id, reply, permissionID: id, response: reply },
    });
  }

  /** Without answers, the question is turned down. */
  answer(requestID: string, answers?: string[][]): void {
    const text = answers?.flat().join(", ").trim();
    const sessionID = this.#settle("question", requestID, { verdict: text ? "replied" : "refused", text });
    this.#tell({
      type: text ? "question.replied" : "question.rejected",
      properties: { sessionID, requestID, answers },
    });
  }

  #settle(kind: Kind, id: string, answer: Answer): string {
    const waiting = this.#waiting.get(id);
    if (waiting?.kind !== kind) throw new HttpError(404, `No ${kind} ${id} waits for an answer.`);
    this.#waiting.delete(id);
    waiting.resolve(answer);
    return waiting.shape.sessionID;
  }
}

/** A permission has the fields of both clients' types. */
function detailOf(action: ActionView, messageID: string): object {
  const { asked, prepared, tool, action: callID } = action;
  if (asked?.question) {
    const options = asked.question.choices.map((label) => ({ label, description: "" }));
    return { questions: [{ question: asked.question.text, header: "Question", options, custom: true }] };
  }
  const permission = PERMISSIONS[prepared?.capability ?? ""] ?? tool;
  const patterns = prepared?.resources.map(({ name }) => name) ?? [];
  const metadata = { tool, input: argumentsOf(action), diff: asked?.diff, wants: asked?.wants };
  return {
    permission,
    patterns,
    metadata,
    always: asked?.wants?.onlyOnce ? [] : ["*"],
    type: permission,
    pattern: patterns,
    messageID,
    callID,
    title: `${tool} ${prepared?.summary}`,
    time: { created: Date.now() },
  };
}
