// The user's repository and their own settings of git, as a delivery uses them.
import { execa } from "execa";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { GIT_READ_TIMEOUT_MS } from "../base/limits.ts";
import { GitWriter } from "../files/git/writer.ts";
import { buildHostEnvironment } from "./host-environment.ts";

/** git's other variables name a repository or its parts, as they do when Qi is started from one of git's hooks. */
const KEPT_GIT_VARIABLE = /^GIT_(SSH|SSL|CONFIG_|ASKPASS|PROXY|(AUTHOR|COMMITTER)_(NAME|EMAIL))/;

/** Apple's git has a file of its own, with the keychain's helper, whose scope it calls unknown. */
const USERS_SCOPES = ["unknown", "system", "global", "command"];
const INCLUDE = /^include(if)?\./;

export type Setting = readonly [key: string, value: string];

export class UserGit extends GitWriter {
  readonly scope: Scope;
  /** The directories in which a Run may have written. */
  readonly writable: string[];
  /** The environment for programs that run outside the sandbox. It has the user's SSH agent and tokens. */
  readonly environment: Record<string, string>;

  constructor(home: string, scope: Scope) {
    super(home, scope);
    this.scope = scope;
    this.writable = [this.repository.top, this.repository.common, home, ...(scope.policy?.writable ?? [])];
    const variables = Object.entries({ ...buildHostEnvironment(scope, this.writable), ...scope.withheld?.forgeTokens });
    this.environment = Object.fromEntries(
      variables.filter(([name]) => !name.startsWith("GIT_") || KEPT_GIT_VARIABLE.test(name)),
    );
  }

  /** Returns a setting as the user's own git has it in this repository, or an empty text. */
  async readSetting(name: string): Promise<string> {
    const values = await this.#readConfig(["--get-all", name]);
    // git fetches from the first of a remote's addresses, and takes the last value of any other setting.
    return values.at(name.startsWith("remote.") ? 0 : -1) ?? "";
  }

  /**
   * Returns the environment in which git has the user's own settings and `more`, and none of the repository's. They are
   * handed over one by one, since git would not follow an `includeIf` for this repository from the temporary GIT_DIR
   * that GitWriter gives it.
   */
  async withUsersSettings(more: readonly Setting[] = []): Promise<Record<string, string>> {
    const fields = await this.#readConfig(["--show-scope", "--list"]);
    const entries = fields.filter((_, index) => index % 2 === 1 && USERS_SCOPES.includes(fields[index - 1] ?? ""));
    const settings = [...entries.filter((entry) => !INCLUDE.test(entry)).map(parseSetting), ...more];
    const variables = settings.flatMap(([key, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]);
    const others = Object.entries(this.environment).filter(([name]) => !name.startsWith("GIT_CONFIG_"));
    return { ...Object.fromEntries([...others, ...variables]), GIT_CONFIG_COUNT: String(settings.length) };
  }

  /** This uses the repository's real git directory, which is safe because reading the configuration runs no program. */
  async #readConfig(args: string[]): Promise<string[]> {
    const { stdout } = await execa(this.program, ["config", "--null", ...args], {
      env: { ...this.environment, GIT_DIR: this.repository.gitDirectory },
      cwd: "/",
      extendEnv: false,
      reject: false,
      timeout: GIT_READ_TIMEOUT_MS,
      stdin: "ignore",
    });
    return stdout.split("\0").slice(0, -1);
  }
}

/** A key without a value means true. */
function parseSetting(entry: string): Setting {
  const [key = "", ...lines] = entry.split("\n");
  return [key, lines.length > 0 ? lines.join("\n") : "true"];
}
