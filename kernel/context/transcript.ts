import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image, Result } from "../../proto/gen/qi/v1/types.ts";
import type { Body } from "../core/state.ts";

/** Small models make a call again instead of using its result. Told not to, they do so all the more. */
const REPEATED = "[That is the same result as before. If it is enough, now answer the user's question in plain words.]";

/** The conversation, folded from events. Once a model has been sent a message, it never changes. */
export class Transcript {
  readonly messages: Message[] = [];
  /** What the next Step opens with, beside its notes. */
  private unsaid: string[] = [];
  /** What is still to be said of amendments, in this Run or the next. */
  private amended: string[] = [];
  private unshown: Image[] = [];
  private reply: Message | undefined;
  /** The place kept for each call's result, so that results come in the order of the calls. */
  private readonly awaited = new Map<string, { message: Message; call: string }>();
  /** What each call of this Step, and of the one before, was answered with. */
  private answers = new Map<string, string>();
  private earlierAnswers = new Map<string, string>();

  add(body: Body): void {
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
        this.unsaid = body.value.errand ? [] : [body.value.prompt, ...body.value.attachments, body.value.briefing];
        this.unshown = body.value.images;
        return;
      case "runAmended":
        this.amended.push(body.value.briefing);
        return;
      case "stepStarted": {
        // One message, because some chat templates refuse two from the user in a row.
        const text = [...this.amended.splice(0), ...body.value.notes, ...this.unsaid].filter(Boolean).join("\n\n");
        if (text) this.#push({ role: "user", text, images: this.unshown });
        [this.unsaid, this.unshown] = [[], []];
        [this.earlierAnswers, this.answers] = [text ? new Map() : this.answers, new Map()];
        return;
      }
      case "stepCompleted":
        this.reply = this.#push({ role: "assistant", text: body.value.text, reasoning: body.value.reasoning });
        return;
      case "actionProposed": {
        const { action, by, callId, tool } = body.value;
        if (by !== "model") return;
        // Some providers refuse a history with an odd name, too.
        const name = tool.replace(/[^\w-]/g, "_").slice(0, 64);
        this.reply?.calls.push({ id: callId, tool: name, arguments: replayable(body.value.arguments) });
        this.awaited.set(action, { message: this.#push({ role: "tool", callId }), call: tool + body.value.arguments });
        return;
      }
      case "actionSettled": {
        const { action, result } = body.value;
        const { message, call = "" } = this.awaited.get(action) ?? {};
        this.awaited.delete(action);
        if (!message || !result) return;
        const text = feedback(action, result);
        this.answers.set(call, text);
        message.text = this.earlierAnswers.get(call) === text ? `${text}\n\n${REPEATED}` : text;
        message.images = result.images;
        return;
      }
      default:
        return;
    }
  }

  #push(fields: Partial<Message> & Pick<Message, "role">): Message {
    const message = { text: "", reasoning: undefined, calls: [], callId: "", images: [], ...fields };
    this.messages.push(message);
    return message;
  }
}

function feedback(action: string, { outcome, code, output }: Result): string {
  if (outcome === "completed") return output || "(no output)";
  return `[${outcome === "indeterminate" ? `${action}: outcome unknown` : `${outcome}: ${code}`}]\n${output}`;
}

/** Providers parse past arguments too, and refuse every later request over one that is malformed. */
function replayable(text: string): string {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value !== "object" || value === null || Array.isArray(value)) return "{}";
    if (!/\\ud[89a-f]/i.test(text)) return text;
    // Stringifying leaves only the lone surrogates escaped.
    return JSON.stringify(value).replace(/\\\\|\\ud[89a-f]../g, (match) => (match.length > 2 ? "\ufffd" : match));
  } catch {
    return "{}";
  }
}
