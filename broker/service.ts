import type {
  BrokerServiceImplementation,
  DecideRequest,
  Explanation,
  IssueRequest,
} from "../proto/gen/qi/v1/broker.ts";
import {
  Authority,
  Decision,
  type LeaseCapability,
  PreparedCall,
  type ResourceKind,
} from "../proto/gen/qi/v1/types.ts";
import type { Served } from "../proto/rpc/serve.ts";
import { answerEach } from "../proto/rpc/streams.ts";
import { traced } from "../proto/rpc/trace.ts";
import { createSigner } from "./grant.ts";
import { issueLeases } from "./lease.ts";
import { narrow } from "./narrow.ts";
import { judge } from "./policy.ts";
import { withWants } from "./wants.ts";

export function brokerService(): Served<BrokerServiceImplementation> {
  const signer = createSigner();
  const decide = (request: DecideRequest): Decision => {
    const { session, action, attended, prepared = PreparedCall.create(), authority = Authority.create() } = request;
    const now = Date.now();
    const verdict = judge(prepared, authority, now, request.tools);
    if ("denial" in verdict) {
      const { trace, denial } = verdict;
      return Decision.create({
        trace,
        denial: attended ? withWants(denial, prepared, authority, now, request.asks) : denial,
      });
    }
    return Decision.create({
      trace: verdict.trace,
      grant: signer.sign(session, action, prepared, verdict.sandbox, now),
    });
  };
  return {
    issue: async (request): Promise<Authority> => authorityFor(request),
    narrow: async (request): Promise<Authority> => narrow(request),
    decide: answerEach((request) => traced(request.trace, "broker", "decide", () => decide(request))),
    explain: async (request): Promise<Explanation> => explain(request),
    getPublicKey: async (): Promise<{ pem: string }> => ({ pem: signer.publicKeyPem }),
    currentWork: (): string[] => [],
  };
}

function authorityFor(request: IssueRequest): Authority {
  const { mode, safe, sandbox, policy } = request;
  return { leases: issueLeases(request, Date.now()), mode, safe, sandbox, policy };
}

/** Puts a typical call of each kind through the same rules as a real one. */
function explain(request: IssueRequest): Explanation {
  const { workspace, checks, policy, commands } = request;
  const authority = authorityFor(request);
  type Sample = [LeaseCapability, ResourceKind, string];
  const samples: Sample[] = [
    ["read", "file", workspace],
    ...(policy?.mounts ?? []).map(({ path }): Sample => ["read", "file", path]),
    ["write", "file", workspace],
    ...(commands.length > 0 ? commands : ["any command"]).map((line): Sample => ["execute", "command", line]),
    ["background", "command", "any command"],
    ["network", "host", "any host"],
    ["delegate", "children", "session"],
    ["verify", "check", "any check"],
    ...checks.map((check): Sample => ["verify", "check", check]),
  ];
  const rules = samples.map(([capability, kind, name]) => {
    const call = PreparedCall.create({ workspace, capability, resources: [{ kind, name }], summary: name });
    const verdict = judge(call, authority, Date.now());
    return { capability, on: name, allowed: "sandbox" in verdict, trace: verdict.trace };
  });
  return { authority, rules };
}
