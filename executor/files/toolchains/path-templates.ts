// Expands the path templates of the toolchain catalog into real paths.
import { isAbsolute, join, resolve } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { findRepository } from "../git/repository.ts";
import { listAncestors, readLinkedText, tryLstat } from "../path-info.ts";
import { homesOf } from "../sensitive.ts";
import { COMMON_DEFAULTS, SYSTEM_DEFAULTS, type Toolchain } from "./catalog.ts";

const JAVA_OPTIONS = ["MAVEN_OPTS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"];

export type ToolchainScope = Pick<Scope, "environment" | "origin">;

/** Returns several paths where the variable is a list, and none where it has no value. */
export function expandPath(template: string, toolchain: Toolchain, scope: ToolchainScope): string[] {
  if (template.startsWith("./")) return [join(scope.origin, template)];
  const [, start, rest = ""] = /^(~|\$\w+)(.*)$/.exec(template) ?? [];
  if (!start) return isAbsolute(template) ? [resolve(template)] : [];
  const roots = start === "~" ? homesOf(scope.environment).slice(0, 1) : valuesOf(start.slice(1), toolchain, scope);
  return roots.map((root) => resolve(root + rest));
}

function valuesOf(name: string, toolchain: Toolchain, scope: ToolchainScope): string[] {
  const { environment } = scope;
  if (name === "JAVA_USER_HOME") return javaHomes(environment);
  // npm reads its variables in either case.
  const list = environment[name] || environment[name.toUpperCase()];
  // A config file may come from the repository, so its value is treated as one path and never split into a list.
  const given = list ? list.split(":") : configuredPath(name, toolchain, scope);
  if (given.length > 0) return given.flatMap((path) => (/^[~/]/.test(path) ? expandPath(path, toolchain, scope) : []));
  const fallback = toolchain.defaults?.[name] ?? SYSTEM_DEFAULTS[name] ?? COMMON_DEFAULTS[name];
  return fallback ? expandPath(fallback, toolchain, scope) : findSharedDirectory(name, toolchain, scope);
}

/** If the workspace has a manifest, this looks for the directory beside another one, up to the repository's top. */
function findSharedDirectory(name: string, toolchain: Toolchain, { origin }: ToolchainScope): string[] {
  const [manifest, directory] = toolchain.sharedWithMembers?.[name] ?? [];
  const top = manifest && findRepository(origin)?.top;
  if (!top || !directory || !tryLstat(join(origin, manifest))) return [];
  const hasBoth = (project: string): boolean =>
    Boolean(tryLstat(join(project, manifest)) && tryLstat(join(project, directory))?.isDirectory());
  const projects = listAncestors(origin).filter((project) => isWithin(top, project) && hasBoth(project));
  const [nearest] = projects.sort((a, b) => b.length - a.length);
  return nearest && !hasBoth(origin) ? [join(nearest, directory)] : [];
}

function configuredPath(name: string, toolchain: Toolchain, scope: ToolchainScope): string[] {
  const [template, pattern] = toolchain.configured?.[name] ?? [];
  if (!template || !pattern) return [];
  const texts = expandPath(template, toolchain, scope).map(readLinkedText);
  const path = pattern.exec(texts.join("\n").replace(/<!--.*?-->/gs, ""))?.[1]?.trim();
  return path ? [path] : [];
}

/** Java uses the OS account's home directory, but a launcher script may use $HOME, so both are returned. */
function javaHomes(environment: Scope["environment"]): string[] {
  const options = JAVA_OPTIONS.map((name) => environment[name]).join(" ");
  const [, given] = /-Duser\.home=(\/\S+)/.exec(options) ?? [];
  return given ? [given] : homesOf(environment);
}
