import type { BrokerServiceImplementation, Explanation, PublicKey } from "../proto/gen/qi/v1/broker.ts";
import type { Authority } from "../proto/gen/qi/v1/types.ts";
import type { ServiceMethods } from "../proto/rpc/serve.ts";
import { answerEach } from "../proto/rpc/streams.ts";
import { traced } from "../proto/rpc/trace.ts";
import { decide } from "./decide.ts";
import { explainAuthority } from "./explain.ts";
import { createSigner } from "./grant.ts";
import { issueAuthority } from "./lease.ts";
import { narrowForChild } from "./restrictions.ts";

export function brokerService(): ServiceMethods<BrokerServiceImplementation> {
  const signer = createSigner();
  return {
    issue: async (request): Promise<Authority> => issueAuthority(request, Date.now()),
    narrow: async (request): Promise<Authority> => narrowForChild(request),
    decide: answerEach((request) =>
      traced(request.trace, "broker", "decide", () => decide(request, signer, Date.now())),
    ),
    explain: async (request): Promise<Explanation> => explainAuthority(request, Date.now()),
    getPublicKey: async (): Promise<PublicKey> => ({ pem: signer.publicKeyPem }),
    currentWork: (): string[] => [],
  };
}
