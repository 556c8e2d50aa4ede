// Where the files of settings are, for one workspace.
import { join, resolve } from "node:path";
import { projectDirectory, projectName } from "../../proto/sys/paths.ts";

export const REPOSITORY_POLICY = ".qi/policy.toml";

export interface ConfigPaths {
  home: string;
  workspace: string;
  policy: string;
  repository: string;
  trust: string;
  config: string;
  /** A file that the user named has to exist. */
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
