// The settings of one terminal, script or editor: its files, its flags, and what the person has chosen in this Session.

import { resolve } from "node:path";
import type { Asks, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { DENSITIES, NOTIFICATIONS } from "../settings/choices.ts";
import type { Changes } from "../settings/edit.ts";
import { discover, extended, type Found, nothingFound } from "../settings/extensions/discover.ts";
import type { Theme } from "../settings/extensions/themes.ts";
import { flagLayer, type Origin, pathsOf, type RunFlags } from "../settings/flags.ts";
import {
  type ConfigPaths,
  fileLayers,
  type Layer,
  leaves,
  modelLayer,
  NO_MODEL,
  resolveSettings,
  runLayer,
  type Settings,
  sequelLayer,
} from "../settings/settings.ts";
import { expandHome } from "../supervisor/home.ts";
import { type Language, localeLanguage } from "../view/words.ts";

type Values = Layer["values"];

const OWN = "this Session";
const AGENT: Layer = { source: "the accepted plan", values: { mode: "agent" } };

export interface Look {
  language: Language;
  density: (typeof DENSITIES)[number];
  notify: (typeof NOTIFICATIONS)[number];
  theme?: Theme;
}

export type RuleList = "paths.reveal" | "paths.mounts" | "network.allow" | "commands.allow";

export class Setup {
  readonly workspace: string;
  readonly paths: ConfigPaths;
  /** As they last were when they could be read. */
  files: Layer[] = [];
  found: Found = nothingFound();
  /** All that the person can be asked. Unless it is set, anything. */
  asks: Asks | undefined;
  readonly origin: Origin;
  /** Newest first. A Run's options record them, which is how a Session keeps them. */
  #own: Layer[];
  #model: Layer[] = [];

  static async read(origin: Origin, workspace: string): Promise<Setup> {
    const setup = new Setup(origin, workspace);
    await setup.reload();
    return setup;
  }

  /** It has read no file yet. */
  constructor(origin: Origin, workspace: string) {
    this.origin = origin;
    this.workspace = workspace;
    this.paths = pathsOf(origin, workspace);
    this.#own = [flagLayer(origin)];
  }

  get look(): Look {
    const first = <T>(pick: (values: Values) => T | undefined): T | undefined =>
      this.files.map(({ values }) => pick(values)).find(Boolean);
    return {
      language: first(({ language }) => language) ?? localeLanguage(this.origin.environment),
      density: first(({ ui }) => ui?.timeline_density) ?? "standard",
      notify: first(({ ui }) => ui?.notify) ?? "bell",
      theme: this.found.themes.find(({ name }) => name === first(({ ui }) => ui?.theme)),
    };
  }

  /** A path as a person types it. */
  locate(path: string): string {
    return resolve(this.workspace, expandHome(path.replace(/^(["'])(.*)\1$/, "$2"), this.origin.environment));
  }

  /** Throws, and changes nothing, if a file has a mistake. With `kept` settings, only extensions are read. */
  async reload(kept?: Layer[]): Promise<void> {
    const files = kept ?? (await fileLayers(this.paths));
    this.found = await discover(this.paths, files, this.origin.environment);
    this.files = files;
  }

  /** `extra` counts for these settings alone. */
  settings(extra: Values = {}): Settings {
    const own = this.#model.length > 0 ? this.#own.map((layer) => without(layer, NO_MODEL)) : this.#own;
    const layers = [typed(extra), ...this.#model, ...own, ...this.files];
    const settings = resolveSettings(layers, this.workspace, this.origin.environment);
    const { asks } = this;
    const attended = !settings.detach && (!asks || asks.questions || asks.capabilities.length > 0);
    return extended({ ...settings, attended, asks }, this.found);
  }

  /** Starts again from the flags, and from what a Session's last Run had. */
  adopt(last: RunOptions | undefined): void {
    this.#own = [flagLayer(this.origin)];
    if (!last) return;
    this.#own.push(without(runLayer(last), NO_MODEL));
    this.keepModel(last);
    this.#model = [];
  }

  /** Under the flags, the model that a Session's last Run had, unless that was the planner. */
  keepModel(last: RunOptions | undefined): void {
    const planned = last?.mode === "plan" && this.files.some(({ values }) => values.roles?.planner);
    if (last && !planned) this.#own.push(modelLayer(last));
  }

  /** Under the flags, all that an earlier Run had; or for the Run that carries out its plan, all but its mode and planner. */
  inherit(options: RunOptions | undefined, acceptsPlan = false): void {
    if (options) this.#own.push(...(acceptsPlan ? [AGENT, sequelLayer(options, this.files)] : [runLayer(options)]));
  }

  /** Other flags, under all that the person has chosen so far. */
  withFlags(flags: RunFlags): Setup {
    const setup = new Setup({ ...this.origin, flags }, this.workspace);
    setup.#own.unshift(...this.#own.filter(({ source }) => source === OWN));
    return setup;
  }

  add(values: Values): void {
    this.#own.unshift(typed(values));
  }

  chooseModel(values: Pick<Values, "provider" | "model" | "base_url" | "effort">): void {
    this.#model = [typed(values)];
  }

  /** The rules that a person can take back here: the Session's, the flags' and the project's. */
  rules(list: RuleList): string[] {
    const layers = [...this.#own, ...this.files.filter(({ source }) => source === this.paths.policy)];
    return [...new Set(layers.flatMap((layer) => rulesOf(layer, list)))];
  }

  async takeBack(list: RuleList, rule: string): Promise<void> {
    const [table, name] = list.split(".") as ["paths" | "network" | "commands", string];
    const rest = (rules: string[]): string[] => rules.filter((each) => each !== rule);
    this.#own = this.#own.map((layer) =>
      without(layer, { [table]: { ...layer.values[table], [name]: nonEmpty(rest(rulesOf(layer, list))) } }),
    );
    if (this.rules(list).includes(rule)) await this.save(this.paths.policy, { [list]: rest });
    // Without its last host, the grant would reach every one.
    if (table === "network" && !this.settings().policy?.hosts) this.add({ capabilities: { network: false } });
  }

  /** Returns the file that overrides one of the changes, if there is one. */
  async save(path: string, changes: Changes): Promise<string | undefined> {
    (await import("../settings/edit.ts")).editConfig(path, changes);
    await this.reload();
    const deciding = this.files.find(({ values }) => leaves(values).some(([key]) => key in changes));
    return deciding?.source === path ? undefined : deciding?.source;
  }
}

function typed(values: Values): Layer {
  return { source: OWN, typed: true, values };
}

function rulesOf({ values }: Layer, list: RuleList): string[] {
  return (new Map(leaves(values)).get(list) as string[] | undefined) ?? [];
}

function without(layer: Layer, replaced: Values): Layer {
  return { ...layer, values: { ...layer.values, ...replaced } };
}

/** An empty allow-list would mean no host, where an absent one means any. */
function nonEmpty(list: string[] | undefined): string[] | undefined {
  return list?.length ? list : undefined;
}
