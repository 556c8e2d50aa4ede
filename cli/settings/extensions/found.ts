// What the user and the repository have added, once it has been read.

import type { Agent, ExtensionsInstructions, Skill } from "../../../proto/gen/qi/v1/extensions.ts";
import type { Template } from "./markdown.ts";
import type { Resource } from "./places.ts";
import type { RepositoryFile } from "./repository-files.ts";
import type { McpServerConfig } from "./servers.ts";
import type { Theme } from "./themes.ts";

export interface FoundExtensions {
  instructions: ExtensionsInstructions[];
  skills: (Resource & Skill & { about: string })[];
  prompts: (Resource & Template)[];
  agents: (Resource & Agent)[];
  /** Each is read when it is asked for, so that one with a mistake is not replaced by another of its name. */
  workflows: Resource[];
  themes: (Resource & Theme)[];
  servers: McpServerConfig[];
  /** The repository's files that need trust, other than its policy. */
  declared: RepositoryFile[];
  /** These are the paths of the declared files that may hold a server's secret. */
  sensitive: string[];
  problems: string[];
}

export function listUntrustedFiles({ declared }: FoundExtensions): RepositoryFile[] {
  return declared.filter(({ trusted, widening }) => !trusted && widening.length > 0);
}
