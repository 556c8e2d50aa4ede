// Helpers for fetching repositories with the user's own git, so that their credentials work.
import type { Environment } from "../supervisor/home.ts";

/** True for a URL, or for git's scp-like form `host:path`. */
export function isRemote(repository: string): boolean {
  return /^[^/]+:/.test(repository);
}

/** True if the URL has a password, or is an HTTP URL with a user name, which may be a token. */
export function hasCredentials(url: string): boolean {
  return /^(https?:\/\/[^/]*|\w+:\/\/[^/]*:[^/]*)@/i.test(url);
}

/** Removes the variables that select a repository, and disables transports that run a command, such as `ext::`. */
export function gitEnvironment(environment: Environment): Environment {
  const kept = Object.entries(environment).filter(
    ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY)$/.test(name),
  );
  return { ...Object.fromEntries(kept), GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh" };
}
