// The paths of the config files that apply to one workspace.
import { join, resolve } from "node:path";
import { projectDirectory, projectName } from "../../proto/sys/paths.ts";

export const REPOSITORY_POLICY = ".qi/policy.toml";

export interface ConfigPaths {
  home: string;
  workspace: string;
  /** The user's own policy for this project, which is kept in the home. */
  policy: string;
  /** The policy file that is checked into the repository. */
  repository: string;
  /** The hashes of the repository's files that the user has trusted. */
  trust: string;
  /** The user's config.toml, or the file that replaces it. */
  config: string;
  /** True if `--config` or QI_CONFIG gave the `config` path, so that file must exist. */
  isConfigExplicit: boolean;
}

export function configPaths(home: string, workspace: string, explicitConfig: string | undefined): ConfigPaths {
  const project = projectDirectory(home, projectName(workspace));
  return {
    home,
    workspace,
    policy: join(project, "policy.toml"),
    repository: join(workspace, REPOSITORY_POLICY),
    trust: join(project, "trust.json"),
    config: explicitConfig ? resolve(explicitConfig) : join(home, "config.toml"),
    isConfigExplicit: Boolean(explicitConfig),
  };
}
