import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/runtime/errors.ts";
import { sha256 } from "../../proto/runtime/hash.ts";
import type { Label } from "./store/store.ts";

/** Each stretch of a Run has one recording. */
export function labelOf({ session, stretch, run }: Scope): Label {
  const ref = required(session, "session");
  return { id: sha256(`recording ${ref.id} ${stretch}`), run: `${ref.id} ${run}`, session: ownerOf(ref) };
}

/** The name by which the store knows a Session. */
export function ownerOf({ project, id }: SessionRef): string {
  return `${project}/${id}`;
}

export function sessionOf(owner: string): SessionRef {
  const [project = "", id = ""] = owner.split("/");
  return { project, id };
}
