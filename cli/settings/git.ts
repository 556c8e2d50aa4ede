// Helps to reach other repositories with the user's own git, so that their logins work.
import type { Environment } from "../supervisor/home.ts";

export function isRemote(repository: string): boolean {
  return /^[^/]+:/.test(repository);
}

export function hasLogin(url: string): boolean {
  return /^(https?:\/\/[^/]*|\w+:\/\/[^/]*:[^/]*)@/i.test(url);
}

/** Returns an environment that points git at no repository, and allows no protocol that runs a command. */
export function gitEnvironment(environment: Environment): Environment {
  const kept = Object.entries(environment).filter(
    ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY)$/.test(name),
  );
  return { ...Object.fromEntries(kept), GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh" };
}
