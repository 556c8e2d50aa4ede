// Gives one of the kernel's own tools the little that it needs of the Run.
import { ProgramInput } from "../../proto/gen/qi/v1/executor.ts";
import type { Grant, PreparedCall, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { ExchangeStream } from "../../proto/rpc/streams.ts";
import { required } from "../../proto/sys/errors.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { RunContext } from "./run-context.ts";

interface GrantedCall {
  call: ToolCall;
  prepared: PreparedCall;
  grant: Grant;
}

/** There is no `granted` when an effect is being recovered. */
export function toolContextOf(
  run: RunContext,
  action: string,
  signal: AbortSignal,
  granted?: GrantedCall,
): ToolContext {
  return {
    action,
    signal,
    stopping: run.stopping,
    session: run.session,
    settings: run.settings,
    options: required(run.settings.options, "options"),
    until: (isTrue) => run.until(isTrue, signal),
    runChildren: (tasks) => run.runChildren(run, action, tasks, signal),
    async askModel(request): ReturnType<ToolContext["askModel"]> {
      const stop = AbortSignal.any([run.stopping, signal]);
      return run.conversation.askSeparately(request, await run.currentModel(stop), run.showPreview, stop);
    },
    openProgram(): ReturnType<ToolContext["openProgram"]> {
      const { call, prepared, grant } = required(granted, "the program's grant");
      const start = ProgramInput.create({ start: { scope: run.scope(), action, call, grant }, prepared });
      return { stream: new ExchangeStream(run.peers.executor.runProgram), start };
    },
    proposeCall: (call): void => run.submit({ kind: "called", action, call }),
  };
}
