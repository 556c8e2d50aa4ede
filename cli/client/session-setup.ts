// Holds the settings of one terminal, script or editor, as layers (see settings/layers.ts): its config files, its
// flags, and what the user has chosen during this Session.

import { resolve } from "node:path";
import type { Asks, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { expandHome } from "../../proto/sys/paths.ts";
import type { DENSITIES, NOTIFICATIONS } from "../settings/choices.ts";
import type { ConfigPaths } from "../settings/config-paths.ts";
import { getKey, listKeys } from "../settings/dotted-keys.ts";
import type { ConfigChanges } from "../settings/edit.ts";
import { discoverExtensions, noExtensions, withExtensions } from "../settings/extensions/discover.ts";
import type { FoundExtensions } from "../settings/extensions/found.ts";
import type { Theme } from "../settings/extensions/themes.ts";
import { readFileLayers } from "../settings/file-layers.ts";
import { buildFlagLayer, type LaunchContext, pathsOf, type RunFlags } from "../settings/flags.ts";
import {
  acceptedPlanLayer,
  continuedRunLayer,
  resumedRunLayer,
  withoutDelivery,
  withoutModel,
} from "../settings/inheritance.ts";
import { firstValue, type Layer, type LayerValues, replaceValues } from "../settings/layers.ts";
import { resolveSettings, type Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Language } from "./problem-words/index.ts";

const SESSION_SOURCE = "this Session";
const AGENT_MODE_LAYER: Layer = { source: "the accepted plan", values: { mode: "agent" } };

export interface Appearance {
  language: Language;
  density: (typeof DENSITIES)[number];
  notify: (typeof NOTIFICATIONS)[number];
  theme?: Theme;
}

/** The config keys whose lists an approval can add to. */
export type RuleList = "paths.reveal" | "paths.mounts" | "network.allow" | "commands.allow";

export class SessionSetup {
  readonly workspace: string;
  readonly paths: ConfigPaths;
  /** The config files' layers, from the last successful read. */
  files: Layer[] = [];
  extensions: FoundExtensions = noExtensions();
  /** The kinds of approval and question that this front end can show. Undefined means all of them. */
  asks: Asks | undefined;
  readonly launch: LaunchContext;
  /**
   * The layers that are not from files, in order of precedence: the user's choices (newest first), the flags, and what
   * is inherited from an earlier Run. Each Run's options record them, which is how they persist in a Session.
   */
  #sessionLayers: Layer[];
  /**
   * Empty, or one layer with the model that the user chose in this Session. It replaces the model of the other layers.
   */
  #modelOverride: Layer[] = [];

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
    this.#sessionLayers = [buildFlagLayer(launch)];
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
   * Reloads the config files and extensions. If a config file is invalid, it throws and changes nothing. Given
   * `fileLayers`, it uses those and reloads only the extensions.
   */
  async reload(fileLayers?: Layer[]): Promise<void> {
    const files = fileLayers ?? (await readFileLayers(this.paths));
    this.extensions = await discoverExtensions(this.paths, files, this.launch.environment);
    this.files = files;
  }

  /** Returns the settings for the next Run. `overrides` takes precedence over every layer, and is not remembered. */
  resolve(overrides: LayerValues = {}): Settings {
    const sessionLayers =
      this.#modelOverride.length > 0 ? this.#sessionLayers.map((layer) => withoutModel(layer)) : this.#sessionLayers;
    const layers = [toSessionLayer(overrides), ...this.#modelOverride, ...sessionLayers, ...this.files];
    const settings = resolveSettings(layers, this.workspace, this.launch.environment);
    const { asks } = this;
    const canBeAsked = !asks || asks.questions || asks.capabilities.length > 0;
    const attended = !settings.detach && canBeAsked;
    return withExtensions({ ...settings, attended, asks }, this.extensions);
  }

  /**
   * Discards the user's choices, leaving the flags and the settings of the Session's last Run. If there is no last Run,
   * a model that the user chose still applies. The last Run's delivery is not kept, since it was asked for that Run's
   * prompt alone.
   */
  resetToLastRun(last: RunOptions | undefined): void {
    this.#sessionLayers = [buildFlagLayer(this.launch)];
    if (!last) return;
    this.#sessionLayers.push(withoutDelivery(withoutModel(resumedRunLayer(last))));
    this.inheritModel(last);
    this.#modelOverride = [];
  }

  /** Inherits the last Run's model, at lower precedence than the flags, unless it was the model of `roles.planner`. */
  inheritModel(last: RunOptions | undefined): void {
    const usedPlanner = last?.mode === "plan" && this.files.some(({ values }) => values.roles?.planner);
    if (last && !usedPlanner) this.#sessionLayers.push(continuedRunLayer(last));
  }

  /**
   * Inherits an earlier Run's settings, at lower precedence than the flags. With `acceptsPlan`, the mode becomes
   * "agent" and the planner's model is not inherited.
   */
  inheritLastRun(options: RunOptions | undefined, acceptsPlan = false): void {
    if (!options) return;
    if (acceptsPlan) this.#sessionLayers.push(AGENT_MODE_LAYER, acceptedPlanLayer(options, this.files));
    else this.#sessionLayers.push(resumedRunLayer(options));
  }

  /** Returns a setup with other flags, which has read no file yet. It keeps the choices that were given to `add`. */
  withFlags(flags: RunFlags): SessionSetup {
    const setup = new SessionSetup({ ...this.launch, flags }, this.workspace);
    setup.#sessionLayers.unshift(...this.#sessionLayers.filter(({ source }) => source === SESSION_SOURCE));
    return setup;
  }

  /** Applies a choice of the user's for the rest of the Session, with the highest precedence. */
  add(values: LayerValues): void {
    this.#sessionLayers.unshift(toSessionLayer(values));
  }

  chooseModel(values: Pick<LayerValues, "provider" | "model" | "base_url" | "effort">): void {
    this.#modelOverride = [toSessionLayer(values)];
  }

  /**
   * Returns the rules that the user can revoke here: those from this Session, the flags and the project's policy.toml.
   */
  rules(list: RuleList): string[] {
    const layers = [...this.#sessionLayers, ...this.files.filter(({ source }) => source === this.paths.policy)];
    return [...new Set(layers.flatMap((layer) => rulesOf(layer, list)))];
  }

  async removeRule(list: RuleList, rule: string): Promise<void> {
    const [table, name] = list.split(".") as ["paths" | "network" | "commands", string];
    const withoutRule = (rules: string[]): string[] => rules.filter((each) => each !== rule);
    this.#sessionLayers = this.#sessionLayers.map((layer) => {
      const remaining = nonEmpty(withoutRule(rulesOf(layer, list)));
      return replaceValues(layer, { [table]: { ...layer.values[table], [name]: remaining } });
    });
    if (this.rules(list).includes(rule)) await this.save(this.paths.policy, { [list]: withoutRule });
    // Network access with no allow-list would reach every host, so removing the last host also turns the network off.
    if (table === "network" && !this.resolve().policy?.hosts) this.add({ capabilities: { network: false } });
  }

  /**
   * Writes the changes to a config file. Returns the path of another config file that overrides one of them, if any.
   */
  async save(path: string, changes: ConfigChanges): Promise<string | undefined> {
    const { editConfig } = await import("../settings/edit.ts");
    editConfig(path, changes);
    await this.reload();
    const winningLayer = this.files.find(({ values }) => listKeys(values).some(([key]) => key in changes));
    return winningLayer?.source === path ? undefined : winningLayer?.source;
  }
}

function toSessionLayer(values: LayerValues): Layer {
  return { source: SESSION_SOURCE, isExplicit: true, values };
}

function rulesOf({ values }: Layer, list: RuleList): string[] {
  return (getKey(values, list) as string[] | undefined) ?? [];
}

/** An empty allow-list would mean no host, where an absent one means any. */
function nonEmpty(list: string[] | undefined): string[] | undefined {
  return list?.length ? list : undefined;
}

/** The variables have the precedence that POSIX gives them. */
export function detectLanguage({ LC_ALL, LC_MESSAGES, LANG }: Environment): Language {
  return /^zh/i.test(LC_ALL || LC_MESSAGES || LANG || "") ? "zh" : "en";
}
