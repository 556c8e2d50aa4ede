// Decides the steps of a delivery, which follows work that has completed. Each step is an Action that first looks at
// how things stand, so one that a crash interrupted is simply proposed again.
import type { EventBody } from "../../proto/domain/events.ts";
import { asKind } from "../../proto/domain/run-kinds.ts";
import { listNames } from "../../proto/domain/test-names.ts";
import { CheckSummary } from "../../proto/gen/qi/v1/checks.ts";
import type { Delivery, DeliveryActionStep, DeliveryEvidence } from "../../proto/gen/qi/v1/delivery.ts";
import type { DeliveryPlan, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { proposeAction } from "./actions.ts";
import { canActOutside } from "./checks/runs.ts";
import { summarizeChecks } from "./checks/summary.ts";
import { judge } from "./gate.ts";
import { MAX_DELIVERY_INTERRUPTIONS } from "./limits.ts";
import type { RunState, State } from "./state.ts";
import { COMPLETED, parked } from "./stops.ts";

type DeliveryStep = { name: Exclude<DeliveryActionStep, "check"> } | { name: "check"; verified: CheckSummary };

/** A Run that only reads delivers nothing. After plan mode, the Run that carries out the accepted plan delivers. */
export function findDeliveryPlan({ settings: { delivery, authority } }: RunState): DeliveryPlan | undefined {
  return authority?.mode === "agent" && !authority.safe ? delivery : undefined;
}

/** From here on the Run's work is final, whatever becomes of the workspace. */
export function isDelivering({ settings, actions }: RunState): boolean {
  return asKind(settings, "deliver") !== undefined || actions.some(({ delivery }) => delivery);
}

export function deliverySoFar({ actions }: RunState): Delivery | undefined {
  return actions.findLast(({ result }) => result?.delivery)?.result?.delivery;
}

export function evidenceToDeliver(run: RunState): DeliveryEvidence {
  const ofEarlierRun = asKind(run.settings, "deliver");
  if (ofEarlierRun) return ofEarlierRun;
  const checks = judge(run).kind === "verified" ? summarizeChecks(run, COMPLETED) : [];
  return { checks, snapshot: run.workspaceDiff?.snapshot ?? "", answer: run.text };
}

/** Sums up the checks that have run on the commit's own files. */
export function summarizeCommitChecks(run: RunState): CheckSummary[] {
  const { checks } = evidenceToDeliver(run);
  return resultsOfSteps(run)
    .flatMap(({ check }) => check ?? [])
    .map(({ passed, tests }, index) => CheckSummary.create({ ...checks[index], passed, tests, findings: undefined }));
}

/** Returns the event that proposes the next step, or else how the Run ends. */
export function advanceDelivery(
  state: State,
  run: RunState,
  plan: DeliveryPlan,
): { propose: EventBody } | { stop: RunStopping } {
  const results = resultsOfSteps(run);
  const interruptions = run.actions.filter(({ delivery }) => delivery).length - results.length;
  if (interruptions >= MAX_DELIVERY_INTERRUPTIONS) return { stop: parked("delivery", "deliveryKeepsBreakingOff") };
  for (const [index, step] of listSteps(run, plan).entries()) {
    const result = results[index];
    if (!result) {
      const call = callForStep(run, plan, step);
      return { propose: proposeAction(state.actionCount + 1, call, "runtime", { delivery: step.name }) };
    }
    const stop = stopIfFailed(run, step, result);
    if (stop) return { stop };
  }
  return { stop: COMPLETED };
}

/** A step that was interrupted, or never began, has no result that counts. */
function resultsOfSteps({ actions }: RunState): Result[] {
  return actions.flatMap(({ delivery, result }) =>
    delivery && result && result.outcome !== "cancelled" ? result : [],
  );
}

/** The steps after the first are known only once there is a commit. */
function listSteps(run: RunState, { remote, pullRequest }: DeliveryPlan): DeliveryStep[] {
  const delivery = deliverySoFar(run);
  const steps: DeliveryStep[] = [{ name: "commit" }];
  if (!delivery?.commit) return steps;
  const toRepeat = delivery.hasVerifiedFiles ? [] : evidenceToDeliver(run).checks;
  steps.push(...toRepeat.map((verified) => ({ name: "check", verified }) as const), { name: "branch" });
  if (remote) steps.push({ name: "push" });
  if (pullRequest) steps.push({ name: "pull_request" });
  return steps;
}

function callForStep(run: RunState, plan: DeliveryPlan, step: DeliveryStep): ToolCall {
  const delivery = deliverySoFar(run);
  if (step.name !== "check") return addArguments(plan.call, { step: step.name, delivery });
  const check = run.settings.checks.find(({ name }) => name === step.verified.name);
  return addArguments(check?.call, { commit: { id: delivery?.commit, isContained: !canActOutside(run) } });
}

function addArguments(given: ToolCall | undefined, more: object): ToolCall {
  const call = required(given, "the call");
  return { ...call, arguments: JSON.stringify({ ...JSON.parse(call.arguments), ...more }) };
}

function stopIfFailed(run: RunState, step: DeliveryStep, result: Result): RunStopping | undefined {
  const { outcome, output, problem, check } = result;
  if (step.name !== "check" || !check)
    return outcome === "completed" ? undefined : { status: "parked", reason: "delivery", message: output, problem };
  const hasRunTests = !check.tests || check.tests.passed + check.tests.failed > 0;
  if (hasRunTests && (check.passed || hasOnlyOldFailures(run, step.verified, result))) return undefined;
  const tests = listNames(check.findings?.failing);
  return parked("delivery", "commitFailsCheck", { command: step.verified.command, tests: tests && ` (${tests})` });
}

/** Whether the commit fails only tests that the user has allowed to fail, and that failed in the verified run too. */
function hasOnlyOldFailures({ settings }: RunState, verified: CheckSummary, { check }: Result): boolean {
  const { names = [], count = 0 } = check?.findings?.failing ?? {};
  const { names: oldNames = [], count: oldCount = 0 } = verified.findings?.alreadyFailing ?? {};
  const hasShownEnough = Boolean(check?.tests?.passed) && !check?.stoppedEarly && count > 0;
  const areOld = count <= oldCount && names.every((name) => oldNames.includes(name));
  return Boolean(settings.options?.noNewFailures) && hasShownEnough && areOld;
}
