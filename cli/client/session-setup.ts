// The settings of one terminal, script or editor: its files, its flags, and what the person has chosen in this Session.

import { resolve } from "node:path";
import type { Asks, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { DENSITIES, NOTIFICATIONS } from "../settings/choices.ts";
import type { ConfigPaths } from "../settings/config-paths.ts";
import { getKey, listKeys } from "../settings/dotted-keys.ts";
import type { ConfigChanges } from "../settings/edit.ts";
import { discoverExtensions, noExtensions, withExtensions } from "../settings/extensions/discover.ts";
import type { FoundExtensions } from "../settings/extensions/found.ts";
import type { Theme } from "../settings/extensions/themes.ts";
import { readFileLayers } from "../settings/file-layers.ts";
import { buildFlagLayer, type LaunchContext, pathsOf, type RunFlags } from "../settings/flags.ts";
import { acceptedPlanLayer, continuedRunLayer, resumedRunLayer, withoutModel } from "../settings/inheritance.ts";
import { firstValue, type Layer, type LayerValues, replaceValues } from "../settings/layers.ts";
import { resolveSettings, type Settings } from "../settings/settings.ts";
import { type Environment, expandHome } from "../supervisor/home.ts";
import type { Language } from "./problem-words/index.ts";

const CHOSEN_HERE = "this Session";
const AGENT_MODE: Layer = { source: "the accepted plan", values: { mode: "agent" } };

export interface Appearance {
  language: Language;
  density: (typeof DENSITIES)[number];
  notify: (typeof NOTIFICATIONS)[number];
  theme?: Theme;
}

export type RuleList = "paths.reveal" | "paths.mounts" | "network.allow" | "commands.allow";

export class SessionSetup {
  readonly workspace: string;
  readonly paths: ConfigPaths;
  /** The files of settings, as they were when they could last be read. */
  files: Layer[] = [];
  extensions: FoundExtensions = noExtensions();
  /** What the person can be asked. If it is not set, they can be asked anything. */
  asks: Asks | undefined;
  readonly launch: LaunchContext;
  /** The flags and the person's choices, newest first. A Run's options record them, which is how a Session keeps them. */
  #own: Layer[];
  /** The model that the person has chosen here, which replaces that of the other layers. */
  #model: Layer[] = [];

  static async read(launch: LaunchContext, workspace: string): Promise<SessionSetup> {
    const setup = new SessionSetup(launch, workspace);
    await setup.reload();
    return setup;
  }

  /** The new setup has read no file yet. `reload` reads them. */
  constructor(launch: LaunchContext, workspace: string) {
    this.launch = launch;
    this.workspace = workspace;
    this.paths = pathsOf(launch, workspace);
    this.#own = [buildFlagLayer(launch)];
  }

  get appearance(): Appearance {
    const theme = firstValue(this.files, ({ ui }) => ui?.theme || undefined);
    return {
      language: firstValue(this.files, ({ language }) => language) ?? detectLanguage(this.launch.environment),
      density: firstValue(this.files, ({ ui }) => ui?.timeline_density) ?? "standard",
      notify: firstValue(this.files, ({ ui }) => ui?.notify) ?? "bell",
      theme: this.extensions.themes.find(({ name }) => name === theme),
    };
  }

  /** Takes a path as a person types it: in quotes, with a ~, or relative to the workspace. */
  resolvePath(path: string): string {
    return resolve(this.workspace, expandHome(path.replace(/^(["'])(.*)\1$/, "$2"), this.launch.environment));
  }

  /**
   * Reads the files again. It throws, and changes nothing, if one has a mistake. Given `kept` layers, it reads only
   * extensions.
   */
  async reload(kept?: Layer[]): Promise<void> {
    const files = kept ?? (await readFileLayers(this.paths));
    this.extensions = await discoverExtensions(this.paths, files, this.launch.environment);
    this.files = files;
  }

  /** Returns the settings for the next Run. `extra` comes before every layer, and is not kept. */
  resolve(extra: LayerValues = {}): Settings {
    const own = this.#model.length > 0 ? this.#own.map((layer) => withoutModel(layer)) : this.#own;
    const layers = [toChosenLayer(extra), ...this.#model, ...own, ...this.files];
    const settings = resolveSettings(layers, this.workspace, this.launch.environment);
    const { asks } = this;
    const canBeAsked = !asks || asks.questions || asks.capabilities.length > 0;
    const attended = !settings.detach && canBeAsked;
    return withExtensions({ ...settings, attended, asks }, this.extensions);
  }

  /** Starts again from the flags, and from what a Session's last Run had. */
  resetToLastRun(last: RunOptions | undefined): void {
    this.#own = [buildFlagLayer(this.launch)];
    if (!last) return;
    this.#own.push(withoutModel(resumedRunLayer(last)));
    this.inheritModel(last);
    this.#model = [];
  }

  /** Adds the model of a Session's last Run below the flags, unless that model was the planner. */
  inheritModel(last: RunOptions | undefined): void {
    const planned = last?.mode === "plan" && this.files.some(({ values }) => values.roles?.planner);
    if (last && !planned) this.#own.push(continuedRunLayer(last));
  }

  /** Adds an earlier Run's settings below the flags. The Run that carries out its plan takes neither its mode nor its planner. */
  inheritLastRun(options: RunOptions | undefined, acceptsPlan = false): void {
    if (!options) return;
    if (acceptsPlan) this.#own.push(AGENT_MODE, acceptedPlanLayer(options, this.files));
    else this.#own.push(resumedRunLayer(options));
  }

  /** Returns a setup with other flags, which keeps all that the person has chosen so far. */
  withFlags(flags: RunFlags): SessionSetup {
    const setup = new SessionSetup({ ...this.launch, flags }, this.workspace);
    setup.#own.unshift(...this.#own.filter(({ source }) => source === CHOSEN_HERE));
    return setup;
  }

  add(values: LayerValues): void {
    this.#own.unshift(toChosenLayer(values));
  }

  chooseModel(values: Pick<LayerValues, "provider" | "model" | "base_url" | "effort">): void {
    this.#model = [toChosenLayer(values)];
  }

  /** Returns the rules that a person can take back here: the Session's, the flags' and the project's. */
  rules(list: RuleList): string[] {
    const layers = [...this.#own, ...this.files.filter(({ source }) => source === this.paths.policy)];
    return [...new Set(layers.flatMap((layer) => rulesOf(layer, list)))];
  }

  async removeRule(list: RuleList, rule: string): Promise<void> {
    const [table, name] = list.split(".") as ["paths" | "network" | "commands", string];
    const withoutRule = (rules: string[]): string[] => rules.filter((each) => each !== rule);
    this.#own = this.#own.map((layer) => {
      const remaining = nonEmpty(withoutRule(rulesOf(layer, list)));
      return replaceValues(layer, { [table]: { ...layer.values[table], [name]: remaining } });
    });
    if (this.rules(list).includes(rule)) await this.save(this.paths.policy, { [list]: withoutRule });
    // A network grant with no allow-list would reach every host, so the grant goes with its last host.
    if (table === "network" && !this.resolve().policy?.hosts) this.add({ capabilities: { network: false } });
  }

  /** Writes the changes to a file. Returns another file that overrides one of them, if there is one. */
  async save(path: string, changes: ConfigChanges): Promise<string | undefined> {
    const { editConfig } = await import("../settings/edit.ts");
    editConfig(path, changes);
    await this.reload();
    const deciding = this.files.find(({ values }) => listKeys(values).some(([key]) => key in changes));
    return deciding?.source === path ? undefined : deciding?.source;
  }
}

function toChosenLayer(values: LayerValues): Layer {
  return { source: CHOSEN_HERE, isTyped: true, values };
}

function rulesOf({ values }: Layer, list: RuleList): string[] {
  return (getKey(values, list) as string[] | undefined) ?? [];
}

/** An empty allow-list would mean no host, where an absent one means any. */
function nonEmpty(list: string[] | undefined): string[] | undefined {
  return list?.length ? list : undefined;
}

/** The variables count in the order that POSIX gives them. */
export function detectLanguage({ LC_ALL, LC_MESSAGES, LANG }: Environment): Language {
  return /^zh/i.test(LC_ALL || LC_MESSAGES || LANG || "") ? "zh" : "en";
}
