// Derives the ids under which the store files recordings and Sessions.
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { RecordingIdentity } from "./store/store.ts";

/** Each segment of a Run has one recording. */
export function recordingIdentityOf({ session, segment, run }: Scope): RecordingIdentity {
  const ref = required(session, "session");
  return { id: sha256(`recording ${ref.id} ${segment}`), run: `${ref.id} ${run}`, session: ownerNameOf(ref) };
}

/** Returns the name by which the store knows a Session. */
export function ownerNameOf({ project, id }: SessionRef): string {
  return `${project}/${id}`;
}

export function parseOwnerName(owner: string): SessionRef {
  const [project = "", id = ""] = owner.split("/");
  return { project, id };
}
