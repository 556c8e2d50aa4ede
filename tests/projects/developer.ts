// A developer's own account, outside Qi: a throwaway home that reaches the registries as the real user does.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { Home, type Workspace } from "../support/home.ts";

/** Variables that say how to reach a registry or where a compiler is. None of them moves a cache. */
const PASSED_ON = [
  /^(https?|all|no)_proxy$/i,
  /^(SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(CURL|REQUESTS)_CA_BUNDLE|GIT_SSL_CAINFO)$/,
  /^npm_config_(registry|cafile)$/i,
  /^COREPACK_(NPM_REGISTRY|INTEGRITY_KEYS)$/,
  /^PIP_(CERT|INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)$/,
  /^UV_(DEFAULT_INDEX|INDEX|INDEX_URL|NATIVE_TLS)$/,
  /^CARGO_(HTTP|NET|REGISTRIES)_/,
  /^GO(PROXY|SUMDB|NOSUMDB|PRIVATE|ROOT|TOOLCHAIN)$/,
  /^(RUSTUP_TOOLCHAIN|PYENV_VERSION|JAVA_HOME|LANG)$/,
];

/** Where the clients keep their mirrors and certificates, in a home. */
const CLIENT_SETTINGS = [
  ".npmrc",
  ".config/pip/pip.conf",
  ".pip/pip.conf",
  ".config/uv/uv.toml",
  ".cargo/config.toml",
  ".config/go/env",
  ".m2/settings.xml",
  ".gradle/init.gradle",
  ".gradle/init.d",
];

/** Version managers look for their compilers in the home, unless these variables name another place. */
const VERSION_MANAGERS = { RUSTUP_HOME: ".rustup", PYENV_ROOT: ".pyenv" };

/** It lies in /var/tmp, because a sandbox replaces /tmp, and no real home is there. */
export function developerHome() {
  const home = new Home("/var/tmp");
  const user = home.env.HOME;
  for (const name of CLIENT_SETTINGS) {
    const original = join(homedir(), name);
    if (existsSync(original)) cpSync(original, join(user, name), { recursive: true, dereference: true });
  }
  home.variables = developerVariables(user);
  return home;
}

function developerVariables(user: string) {
  const variables: Record<string, string> = {};
  for (const [name, value = ""] of Object.entries(process.env)) {
    if (PASSED_ON.some((pattern) => pattern.test(name))) variables[name] = value;
  }
  for (const [name, directory] of Object.entries(VERSION_MANAGERS)) {
    const path = process.env[name] ?? join(homedir(), directory);
    if (existsSync(path)) variables[name] = path;
  }
  // `npm run` puts Qi's own development tools on the PATH, and a developer's shell does not have them.
  const inherited = (process.env.PATH ?? "").split(delimiter).filter((entry) => !entry.includes("node_modules"));
  variables.PATH = [join(user, ".local/bin"), ...inherited].join(delimiter);
  // Java takes the home from the account database, and ignores HOME.
  variables.JAVA_TOOL_OPTIONS = `${process.env.JAVA_TOOL_OPTIONS ?? ""} -Duser.home=${user}`.trim();
  return variables;
}

/** Runs a command in the developer's own shell. */
export async function tryOutside(home: Home, workspace: Workspace, command: string) {
  const { exitCode, all } = await execa("bash", ["-c", command], {
    cwd: workspace.path,
    env: home.env,
    extendEnv: false,
    stdin: "ignore",
    all: true,
    reject: false,
  });
  return { code: exitCode, output: all };
}

/** The same, for a command that has to succeed. */
export async function runOutside(home: Home, workspace: Workspace, command: string) {
  const { code, output } = await tryOutside(home, workspace, command);
  if (code !== 0) throw new Error(`Outside Qi, \`${command}\` exited ${code}:\n${output}`);
  return output;
}

export async function removeDeveloperHome(home: Home) {
  await home.qi(["services", "stop"]);
  // Go makes the directories of its modules read-only.
  execFileSync("chmod", ["-R", "u+rwX", home.root]);
  await home.remove();
}
