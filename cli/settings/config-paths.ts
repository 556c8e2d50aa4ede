// Where the files of settings are, for one workspace.
import { join, resolve } from "node:path";
import { projectDirectory, projectName } from "../../proto/sys/paths.ts";

export const REPOSITORY_POLICY = ".qi/policy.toml";

export interface ConfigPaths {
  home: string;
  workspace: string;
  /** The user's own policy for this project, which is kept in the home. */
  policy: string;
  /** The policy that the repository carries. */
  repository: string;
  trust: string;
  config: string;
  /** The user named the `config` file, so it has to exist. */
  named: boolean;
}

export function configPaths(home: string, workspace: string, named: string | undefined): ConfigPaths {
  const project = projectDirectory(home, projectName(workspace));
  return {
    home,
    workspace,
    policy: join(project, "policy.toml"),
    repository: join(workspace, REPOSITORY_POLICY),
    trust: join(project, "trust.json"),
    config: named ? resolve(named) : join(home, "config.toml"),
    named: Boolean(named),
  };
}
