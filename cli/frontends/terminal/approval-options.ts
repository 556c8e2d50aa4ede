// The answers that an approval offers. Where it is safe, the first is to let Qi work in the sandbox from now on, so
// that a small fix takes one question.
import { type Authority, Wants } from "../../../proto/gen/qi/v1/types.ts";
import { type ActionView, runsCommand } from "../../client/actions.ts";
import { type Answer, wantsIfRemembered } from "../../client/answers.ts";
import { describeRememberedGrant } from "../../view/approvals.ts";
import type { Translate } from "../../view/words/index.ts";
import type { Option } from "./ui.ts";

/** "narrower" asks for the list that remembers only what the Action itself needs. */
export type ApprovalChoice = Answer | "narrower";

const SANDBOXED_WORK = ["write", "execute", "verify"] as const;

/** Whether the Action is an edit, a command or a check that needs nothing but the workspace and the sandbox. */
export function needsOnlySandboxedWork(action: ActionView): boolean {
  const { asked, prepared } = action;
  // Only a command that asks for more than its sandbox gives has a `reason`.
  if (!asked?.wants || !prepared || prepared.reason) return false;
  const { allow, mounts, reveal, domains, commands, sockets, writable, onlyOnce, unsandboxed } = asked.wants;
  const places = [...mounts, ...reveal, ...domains, ...commands, ...sockets, ...writable];
  if (onlyOnce || unsandboxed || places.length > 0) return false;
  if (!allow.every((name) => SANDBOXED_WORK.some((each) => each === name))) return false;
  const { capability, resources } = prepared;
  if (resources.some(({ sensitive }) => sensitive)) return false;
  return runsCommand(action) || (capability === "write" && resources.every(({ kind }) => kind === "file"));
}

/** `authority` is the Run's. Its commands keep any network access that it has already, and the first option says so. */
export function listSandboxedWorkOptions(
  say: Translate,
  { asked }: ActionView,
  authority: Authority | undefined,
): Option<ApprovalChoice>[] {
  const grants = Wants.create({ allow: [...SANDBOXED_WORK] });
  const hasNetwork = authority?.leases.some(({ capability }) => capability === "network");
  const note = say(hasNetwork ? "sandboxedWorkWithNetwork" : "sandboxedWork");
  const options: Option<ApprovalChoice>[] = [
    { label: say("workForSession"), note, value: { verdict: "session", grants } },
    { label: say("once"), value: { verdict: "once" } },
    { label: say("workForProject"), value: { verdict: "project", grants } },
  ];
  const wanted = asked?.wants?.allow ?? [];
  if (!wanted.includes("execute"))
    options.push({ label: say(wanted.includes("write") ? "onlyEdits" : "onlyChecks"), value: "narrower" });
  return [...options, { label: say("refuse"), value: { verdict: "refused" } }];
}

/** Lists the answers that grant no more than the Action asks for. */
export function listExactOptions(say: Translate, action: ActionView, canRemember: boolean): Option<Answer>[] {
  const wants = wantsIfRemembered(action);
  const detail = describeRememberedGrant(say, wants);
  const options: Option<Answer>[] = [{ label: say("once"), value: { verdict: "once" } }];
  if (canRemember && !wants.onlyOnce) {
    options.push({ label: say("forSession"), detail, value: { verdict: "session" } });
    options.push({ label: say("forProject"), detail, value: { verdict: "project" } });
  }
  return [...options, { label: say("refuse"), value: { verdict: "refused" } }];
}
