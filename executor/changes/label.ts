import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { Label } from "./store/store.ts";

/** Each stretch of a Run has one recording. */
export function labelOf({ session, segment, run }: Scope): Label {
  const ref = required(session, "session");
  return { id: sha256(`recording ${ref.id} ${segment}`), run: `${ref.id} ${run}`, session: ownerOf(ref) };
}

/** The name by which the store knows a Session. */
export function ownerOf({ project, id }: SessionRef): string {
  return `${project}/${id}`;
}

export function sessionOf(owner: string): SessionRef {
  const [project = "", id = ""] = owner.split("/");
  return { project, id };
}
