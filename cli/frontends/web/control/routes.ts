// The routes of `qi web --control`, which are the only ones of the workbench that change anything.
import * as z from "zod";
import { Asks, Wants } from "../../../../proto/gen/qi/v1/types.ts";
import type { Connection } from "../../../client/client.ts";
import { checkPrompt, driveRun, type RunRequest } from "../../../client/drive.ts";
import { SessionSetup } from "../../../client/session-setup.ts";
import { readInbox } from "../../../client/sessions.ts";
import type { LaunchContext } from "../../../settings/flags.ts";
import { type App, HttpError, readBody } from "../../server/http.ts";
import type { Command, Pending } from "../page-data.ts";
import { addBans, addGrants } from "./grants.ts";
import { type PendingRun, readPending } from "./pending.ts";

type CommandOf<Kind extends Command["kind"]> = Extract<Command, { kind: Kind }>;

const CommandSchema: z.ZodType<Command> = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("steer"), text: z.string() }),
  z.strictObject({ kind: z.literal("cancel") }),
  z.strictObject({ kind: z.literal("reply"), action: z.string(), text: z.string() }),
  z.strictObject({ kind: z.literal("approve"), action: z.string(), verdict: z.enum(["once", "session"]) }),
  z.strictObject({ kind: z.literal("refuse"), action: z.string(), text: z.string() }),
  z.strictObject({ kind: z.literal("resume"), seq: z.int().min(0), accept: z.boolean(), text: z.string() }),
  z.strictObject({ kind: z.literal("rejectPlan"), revision: z.string().min(1) }),
]);

export function addControlRoutes(app: App, qi: Connection, launch: LaunchContext): void {
  app.post("/page/control/inbox", async (c) => {
    // Reading the inbox marks its entries as read.
    await readInbox(qi, {});
    return c.json({});
  });
  app.get("/page/control/sessions/:id", async (c) => {
    const { choice, seq, lackingFlags } = await readPending(qi, launch, c.req.param("id"));
    return c.json({ choice, seq, lackingFlags } satisfies Pending);
  });
  app.post("/page/control/sessions/:id", async (c) => {
    const command = await readBody(c, CommandSchema);
    await carryOut(qi, launch, await readPending(qi, launch, c.req.param("id")), command);
    return c.json({});
  });
}

function carryOut(qi: Connection, launch: LaunchContext, run: PendingRun, command: Command): Promise<unknown> {
  const session = run.summary.id;
  switch (command.kind) {
    case "cancel":
      return qi.kernel.cancel({ session });
    case "refuse":
      return qi.kernel.answer({ session, action: command.action, verdict: "refused", text: command.text });
    case "rejectPlan":
      return qi.kernel.rejectPlan({ session, revision: command.revision });
    case "steer":
      requireCurrent(run, run.choice.kind === "steer");
      checkPrompt(command.text);
      return qi.kernel.steer({ session, text: command.text });
    case "reply":
      requireCurrent(run, run.choice.kind === "question" && run.choice.action.action === command.action);
      checkPrompt(command.text);
      return qi.kernel.answer({ session, action: command.action, verdict: "replied", text: command.text });
    case "approve":
      return approve(qi, launch, run, command);
    case "resume":
      return resume(qi, launch, run, command);
  }
}

/** Refuses a command for a state that the Session has left, and one that the flags do not permit. */
function requireCurrent({ lackingFlags }: Pick<Pending, "lackingFlags">, isCurrent: boolean): void {
  if (!isCurrent) throw new HttpError(409, "The Session has moved on. Look at it again.");
  if (lackingFlags.length > 0) throw new HttpError(403, `For that, qi web needs: ${lackingFlags.join(" ")}`);
}

function approve(
  qi: Connection,
  { environment }: LaunchContext,
  run: PendingRun,
  { action, verdict }: CommandOf<"approve">,
): Promise<unknown> {
  const { choice, summary, adds } = run;
  requireCurrent(run, choice.kind === "approval" && choice.action.action === action);
  const options = { ...run.options, ...addGrants(run.options, adds, summary.workspace, environment) };
  return qi.kernel.answer({ session: summary.id, action, verdict: adds.onlyOnce ? "once" : verdict, options });
}

/** Returns once the Run has started. It is detached, so it outlives the page and the server. */
async function resume(
  qi: Connection,
  launch: LaunchContext,
  run: PendingRun,
  command: CommandOf<"resume">,
): Promise<void> {
  const { choice, summary, options } = run;
  const { seq, accept, text } = command;
  const awaitsReview = choice.kind === "plan" || choice.kind === "review";
  const canResume = awaitsReview || (!accept && (choice.kind === "parkedQuestion" || choice.kind === "resume"));
  // Asking for changes to a plan grants nothing.
  const isRevision = choice.kind === "plan" && !accept;
  const lackingFlags = run.lackingFlags.filter((flag) => !isRevision || flag.startsWith("--sandbox"));
  requireCurrent({ lackingFlags }, canResume && seq === run.seq);
  if (text || (!accept && choice.kind !== "resume")) checkPrompt(text);

  const request: RunRequest = { accept, prompt: text, onlyAt: seq };
  if (choice.kind === "plan") request.plan = choice.plan.revision;
  else request.resume = true;
  if (request.resume && summary.outcome?.remedy?.isGoal) request.goal = { assertions: [] };

  // The other flags of `qi web` are only limits, so the Run does not get them.
  const setup = await SessionSetup.read({ ...launch, flags: { config: launch.flags.config } }, summary.workspace);
  setup.inheritLastRun(options, accept && choice.kind === "plan");
  setup.asks = Asks.create();
  const resolved = setup.resolve({ detach: true });
  const grants = addGrants(options, isRevision ? Wants.create() : run.adds, summary.workspace, launch.environment);
  const settings = { ...resolved, ...addBans(grants, resolved.policy) };
  await driveRun(qi, setup, summary.id, request, { settings, cancel: new AbortController().signal });
}
