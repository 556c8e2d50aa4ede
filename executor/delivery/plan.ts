// Finds where a Run's delivery will go, before the Run starts. One that could not work is refused here, so that no model
// is paid for work that cannot arrive.
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { refusal } from "../../proto/domain/problems/index.ts";
import { ONLY_QI_PUSHES } from "../../proto/domain/push-guard.ts";
import type { PlanDeliveryRequest } from "../../proto/gen/qi/v1/executor.ts";
import { ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { tryRealpath } from "../files/path-info.ts";
import type { Destination, Forge, RemoteAddress } from "./destination.ts";
import { findForge, hasGiteaToken } from "./forge.ts";
import { checkBranch } from "./local-branch.ts";
import { PullRequests } from "./pull-requests.ts";
import { Remote } from "./remote.ts";
import { isHttp, isLocalPath, isSameRepository, parseNetworkUrl, withoutLogin } from "./remote-url.ts";
import { UserGit } from "./user-git.ts";

export const DELIVERY_TOOL = "deliver";

export async function planDelivery(home: string, request: PlanDeliveryRequest, signal: AbortSignal): Promise<ToolCall> {
  const git = new UserGit(home, required(request.scope, "scope"));
  const { branch } = request;
  if (!(await git.findCommit("HEAD"))) throw refusal("noCommitYet");
  await checkBranch(git, branch);
  const destination: Destination = {
    branch,
    remote: request.remote ? await findRemote(git, request, signal) : undefined,
  };
  return ToolCall.create({ tool: DELIVERY_TOOL, arguments: JSON.stringify({ destination }) });
}

async function findRemote(git: UserGit, request: PlanDeliveryRequest, signal: AbortSignal): Promise<RemoteAddress> {
  const { remote: name, branch, pullRequest } = request;
  const configured = withoutLogin(await git.readSetting(`remote.${name}.url`));
  if (!configured) throw refusal("noSuchRemote", { remote: name });
  // The repository's settings must not redirect a push. But nor may it go where the user's own would not.
  const pushUrl = withoutLogin(await git.readSetting(`remote.${name}.pushurl`));
  if (pushUrl && pushUrl !== ONLY_QI_PUSHES && !isSameRepository(configured, pushUrl))
    throw refusal("remotePushesElsewhere", { remote: name, url: configured, pushUrl });
  // The user's global `insteadOf` rules apply, and the repository's own do not.
  const rewritten = withoutLogin(
    await git.ask(["ls-remote", "--get-url", "--", configured], { variables: await git.withUsersSettings() }),
  );
  const isLocal = isLocalPath(rewritten);
  if (!isLocal && !parseNetworkUrl(rewritten)) throw refusal("remoteProtocolRefused", { remote: name });
  const url = isLocal ? resolveLocalRemote(git, name, rewritten) : configured;

  const mayNeedToken = pullRequest || isHttp(rewritten);
  const forge = mayNeedToken ? await findForgeOfEither(git, [configured, rewritten], pullRequest, signal) : undefined;
  if (pullRequest && !forge) throw refusal("forgeUnknown", { remote: name, url: rewritten });
  if (pullRequest && forge) await (await PullRequests.connect(git, forge, signal)).checkAccess(branch);
  const address = { name, url, forge };
  await new Remote(git, address, signal).listBranches(branch);
  return address;
}

/** A push alone asks no host whether it is a Gitea unless the user has a token for one. */
async function findForgeOfEither(
  git: UserGit,
  addresses: string[],
  isNeeded: boolean,
  signal: AbortSignal,
): Promise<Forge | undefined> {
  const mayAsk = isNeeded || hasGiteaToken(git.environment);
  for (const address of new Set(addresses)) {
    const forge = await findForge(address, git.environment, mayAsk ? signal : undefined);
    if (forge) return forge;
  }
  return undefined;
}

/** A push runs a local remote's hooks outside the sandbox, so no Run may have been able to write them. */
function resolveLocalRemote({ repository, writable }: UserGit, remote: string, address: string): string {
  const given = address.startsWith("file://") ? fileURLToPath(address) : resolve(repository.top, address);
  // git also tries the path with .git at its end.
  const found = [given, `${given}.git`].flatMap((each) => tryRealpath(each) ?? []);
  const [path = given] = found;
  const overlaps = (directory: string): boolean =>
    [path, ...found].some((each) => isWithin(tryRealpath(directory) ?? directory, each) || isWithin(each, directory));
  if (writable.some(overlaps)) throw refusal("remoteIsWritable", { remote, path });
  return path;
}
