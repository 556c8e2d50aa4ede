// The one place in the broker that knows `qi`'s flags. The protocol's Denial carries its remedy as flags, for the
// summary of a Run, and the model is told them so that it can pass them on.
import { Denial, Wants } from "../proto/gen/qi/v1/types.ts";
import { quote } from "../proto/sys/shell.ts";
import type { DenialCode, DenialReason } from "./denial.ts";

const ADVICE: Partial<Record<DenialCode, (flags: string) => string>> = {
  SENSITIVE_PATH: (flags) => ` Only the user can grant its content, with ${flags}.`,
  OUTSIDE_SANDBOX: (flags) => ` Only the user can allow it, with ${flags}`,
};

export function toDenial({ code, message, missing, remedy, wants }: DenialReason): Denial {
  const flag = formatFlags(Wants.create(remedy));
  const advice = flag ? (ADVICE[code]?.(flag) ?? "") : "";
  return Denial.create({ code, message: message + advice, missing, flag, wants });
}

function formatFlags({ domains, mounts, allow, writable, sockets, reveal, unsandboxed }: Wants): string {
  const repeat = (flag: string, values: string[]): string[] => values.map((value) => `${flag} ${quote(value)}`);
  return [
    ...repeat("--allow-domain", domains),
    ...repeat("--add-dir", mounts),
    ...repeat("--allow", allow),
    ...repeat("--writable-dir", writable),
    ...repeat("--allow-socket", sockets),
    ...repeat("--reveal", reveal),
    ...(unsandboxed ? ["--sandbox host"] : []),
  ].join(" ");
}
