// A person's own shell command: a Run of one effect, sandboxed, journaled and undone like the model's.
import { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { Input } from "../core/record.ts";
import type { Session } from "../session.ts";
import { creation, type Equipment, type Own } from "../start.ts";

/** A person is there to cancel it. */
const TIMEOUT_MS = 3_600_000;

/** Typing it is the grant, in any mode. */
export function asCommand(request: DriveRequest): DriveRequest {
  const { options } = request;
  const allow = [...(options?.allow ?? []), "execute", "write"] as const;
  const place = request.unsandboxed ? ({ sandbox: "host" } as const) : {};
  return {
    ...request,
    options: options && { ...options, ...place, mode: "agent", attended: false, allow: [...allow] },
  };
}

/** The request is as it was typed, so that the Session keeps those options and not the command's grants. */
export function commandInput(session: Session, request: DriveRequest, equipment: Equipment, own: Own): Input {
  const { command, workspace, unsandboxed } = request;
  const { authority, worktree } = equipment;
  const needs = unsandboxed ? { reason: "The user chose it.", unsandboxed } : undefined;
  const options = { ...request.options, attended: false };
  const call = {
    tool: "shell",
    arguments: JSON.stringify({ command, timeout_ms: own.timeoutMs ?? TIMEOUT_MS, needs }),
  };
  const errand = { call, preface: `The user ran this command, whose output follows:\n${command}` };
  const settings = RunStarted.create({
    request: request.request,
    prompt: `!${command}`,
    options,
    authority,
    errand,
    worktree,
  });
  return { kind: "start", settings, resume: false, preamble: creation(session, workspace, own) };
}
