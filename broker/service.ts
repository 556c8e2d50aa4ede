import type { BrokerServiceImplementation } from "../proto/gen/qi/v1/broker.ts";
import { Authority, Decision, PreparedCall } from "../proto/gen/qi/v1/types.ts";
import { answerEach } from "../proto/runtime/line.ts";
import { createSigner } from "./grant.ts";
import { issueLeases } from "./lease.ts";
import { judge } from "./policy.ts";

export function brokerService(): BrokerServiceImplementation {
  const signer = createSigner();
  return {
    async issue(request): Promise<Authority> {
      const { mode, safe, sandbox } = request;
      return { leases: issueLeases(request, Date.now()), mode, safe, sandbox };
    },
    decide: answerEach(({ session, action, prepared = PreparedCall.create(), authority }) => {
      const now = Date.now();
      const verdict = judge(prepared, authority ?? Authority.create(), now);
      if ("denial" in verdict) return Decision.create(verdict);
      return Decision.create({
        trace: verdict.trace,
        grant: signer.sign(session, action, prepared, verdict.sandbox, now),
      });
    }),
    async getPublicKey(): Promise<{ pem: string }> {
      return { pem: signer.publicKeyPem };
    },
  };
}
