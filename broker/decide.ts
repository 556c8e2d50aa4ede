import type { DecideRequest } from "../proto/gen/qi/v1/broker.ts";
import { Authority, Decision, PreparedCall } from "../proto/gen/qi/v1/types.ts";
import { toDenial } from "./flags.ts";
import type { Signer } from "./grant.ts";
import { judge } from "./policy.ts";
import { addWants } from "./wants.ts";

/** Answers a request with a signed grant, or with a denial. */
export function decide(request: DecideRequest, signer: Signer, nowMs: number): Decision {
  const { session, action, prepared = PreparedCall.create(), authority = Authority.create() } = request;
  const verdict = judge(prepared, authority, nowMs, request.tools);
  const { trace } = verdict;
  if ("sandbox" in verdict) {
    return Decision.create({ trace, grant: signer.sign(session, action, prepared, verdict.sandbox, nowMs) });
  }
  const reason = request.attended ? addWants(verdict.denial, prepared, authority, nowMs, request.asks) : verdict.denial;
  return Decision.create({ trace, denial: toDenial(reason) });
}
