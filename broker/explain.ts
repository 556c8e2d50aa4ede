// Says what a Run could do, by putting a typical call of each kind through the same rules as a real one.
import type { Explanation, IssueRequest } from "../proto/gen/qi/v1/broker.ts";
import { type LeaseCapability, PreparedCall, type ResourceKind } from "../proto/gen/qi/v1/types.ts";
import { issueAuthority } from "./lease.ts";
import { judge } from "./policy.ts";

type SampleCall = [LeaseCapability, ResourceKind, name: string];

export function explainAuthority(request: IssueRequest, nowMs: number): Explanation {
  const { workspace } = request;
  const authority = issueAuthority(request, nowMs);
  const rules = listSampleCalls(request).map(([capability, kind, name]) => {
    const call = PreparedCall.create({ workspace, capability, resources: [{ kind, name }], summary: name });
    const verdict = judge(call, authority, nowMs);
    return { capability, on: name, allowed: "sandbox" in verdict, trace: verdict.trace };
  });
  return { authority, rules };
}

function listSampleCalls({ workspace, checks, policy, commands }: IssueRequest): SampleCall[] {
  const mounts = policy?.mounts ?? [];
  const lines = commands.length > 0 ? commands : ["any command"];
  return [
    ["read", "file", workspace],
    ...mounts.map(({ path }): SampleCall => ["read", "file", path]),
    ["write", "file", workspace],
    ...lines.map((line): SampleCall => ["execute", "command", line]),
    ["background", "command", "any command"],
    ["network", "host", "any host"],
    ["delegate", "children", "session"],
    ["verify", "check", "any check"],
    ...checks.map((check): SampleCall => ["verify", "check", check]),
  ];
}
