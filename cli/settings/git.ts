// Reaching other repositories with the user's own git, so that their logins hold.
import type { Environment } from "../supervisor/home.ts";

export function isRemote(repository: string): boolean {
  return /^[^/]+:/.test(repository);
}

export function hasLogin(url: string): boolean {
  return /^(https?:\/\/[^/]*|\w+:\/\/[^/]*:[^/]*)@/i.test(url);
}

/** It names no repository of its own, and allows no protocol that runs a command. */
export function gitEnvironment(environment: Environment): Environment {
  const own = Object.entries(environment).filter(
    ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY)$/.test(name),
  );
  return { ...Object.fromEntries(own), GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh" };
}
