// The schema of a config file. It combines the config keys from table.ts with those that only files have.

import * as z from "zod";
import { findSecretValues } from "../../proto/domain/credentials.ts";
import { TOOLS } from "../../proto/gen/tools.ts";
import { type CAPABILITIES, DENSITIES, MAX_INTERRUPTIONS, MAX_TIME_MS, NOTIFICATIONS } from "./choices.ts";
import { setKey, type Undotted } from "./dotted-keys.ts";
import { parseHours } from "./hours.ts";
import { type NameWith, SETTINGS, type SettingName, type SettingValue, type Table } from "./table.ts";
import { Address, CommandRules, choice, fileSchemaOf, Hosts, Paths } from "./value-schemas.ts";

export const Version: z.ZodLiteral<1> = z.literal(1, "must be 1, without quotes; a later version needs a newer Qi");

const Globs = z.array(z.string().min(1));
const ModelName = z.string().regex(/^[^/\s]+(\/\S+)?$/, 'must be "provider" or "provider/model"');
const Tokens = z
  .int()
  .min(1)
  .max(2 ** 31);
const Dollars = z.number().min(0);
const Percent = z.int().min(1).max(100);

const MAX_HOOKS = 64;
const Hook = z
  .strictObject({
    when: choice(["before", "after", "end"]),
    command: z.string().trim().min(1).max(16_384),
    tools: z.array(choice(TOOLS)).optional(),
    paths: Paths.optional(),
    timeout_ms: z.int().min(100).max(3_600_000).optional(),
  })
  .refine(({ when, tools, paths }) => when !== "end" || !(tools || paths), "a hook at the end has no tools or paths");

const VariableName = z
  .string()
  // The lookaheads reject what looks like a pasted API key: mixed case, or 24 letters and digits in a row.
  .regex(
    /^(?!.*[a-z].*[A-Z])(?!\w*[A-Za-z0-9]{24})[A-Za-z_]\w*$/,
    "must be the name of an environment variable, with no $, and not the key itself",
  );
const TRANSPORT_HEADER = /^(host|connection|content-length|transfer-encoding|accept-encoding)$/i;
/** These fields of a request carry the conversation, on one wire or another. */
const CONVERSATION_FIELDS = "model stream messages input contents system instructions systemInstruction tools".split(
  " ",
);

function headersOf(value: z.ZodString): z.ZodType<Record<string, string>> {
  const isSettable = (name: string): boolean => /^[\w.-]+$/.test(name) && !TRANSPORT_HEADER.test(name);
  return z
    .record(z.string(), value)
    .refine(
      (headers) => Object.keys(headers).every(isSettable),
      "must have names such as x-team, and none that HTTP itself sets, such as host",
    );
}

function holdsNoSecret(table: object): boolean {
  return findSecretValues(JSON.stringify(table)).length === 0;
}

const ProviderEntry = z
  .strictObject({
    wire: choice(["chat", "responses", "anthropic", "gemini"]),
    base_url: Address,
    api_key_env: VariableName,
    headers: headersOf(z.string().regex(/^[ -~]*$/, "must be one line of ASCII")).refine(
      holdsNoSecret,
      "a key does not belong in a file. Export it in a variable, and name that in headers_env",
    ),
    headers_env: headersOf(VariableName),
    body: z
      .record(z.string(), z.unknown())
      .refine(
        (body) => !CONVERSATION_FIELDS.some((field) => field in body),
        `cannot set ${CONVERSATION_FIELDS.join(", ")}, which Qi fills in`,
      )
      .refine(holdsNoSecret, "a key does not belong in a file. Store it with qi login, or send it with headers_env"),
    api_version: z.string().regex(/^[\w.-]+$/, "must be a version of Azure's API, such as 2025-04-01-preview"),
    max_output_tokens: Tokens,
    vision: z.boolean(),
    price: z.strictObject({ input: Dollars, output: Dollars, cached: Dollars.optional() }),
    project: z.string().regex(/^[\w.:-]+$/, "must be a Google Cloud project's id"),
    location: z.string().regex(/^[a-z0-9-]+$/, "must be a region such as us-central1, or global"),
    idle_timeout_ms: z.int().min(100).max(3_600_000),
  })
  .partial();

/** These config keys are not in table.ts, because they have no flag and do not map to one field of a Run's options. */
const FILE_ONLY_KEYS = {
  version: Version,
  language: choice(["en", "zh"]),
  context_window_tokens: Tokens,
  max_output_tokens: Tokens,
  providers: z.record(z.string(), ProviderEntry),
  // These name the models for plan mode, for child agents, for summaries, and for when the Run's own keeps failing.
  "roles.planner": ModelName,
  "roles.delegate": ModelName,
  "roles.summary": ModelName,
  "roles.backups": z.array(ModelName).max(8),
  "sandbox.forward_ports": z.boolean(),
  "sandbox.memory_mib": z
    .int()
    .min(16)
    .max(2 ** 24),
  "sandbox.cpus": z.number().min(0.01),
  "sandbox.processes": z
    .int()
    .min(16)
    .max(2 ** 22),
  "paths.deny_read": Paths,
  "paths.deny_write": Paths,
  "paths.sensitive": Paths,
  "commands.deny": CommandRules,
  // The `fetch` tool may reach these hosts although they are not public.
  "network.fetch_private": Hosts,
  "verify.test_files": Globs,
  "verify.config_files": Globs,
  // These files are product code, although they look like a check's own.
  "verify.exempt_files": Globs,
  "verify.junit_files": Globs,
  "undo.max_gb": z.number().positive().max(1e6),
  "budget.daily_usd": z.number().positive().max(1e9),
  "budget.daily_tokens": z.int().positive(),
  "notify.command": z.string().trim().min(1).max(16_384),
  "notify.webhook": z.url({ protocol: /^https?$/, error: "must be an http or https address" }),
  "notify.workbench": Address,
  "notify.quiet_hours": z.string().refine(parseHours, "must be two different times of day, such as 22:00-07:00"),
  "notify.max_interruptions": z.int().min(1).max(MAX_INTERRUPTIONS),
  "ui.timeline_density": choice(DENSITIES),
  "ui.notify": choice(NOTIFICATIONS),
  "ui.theme": z.string().toLowerCase(),
  // These limit a child agent. Each percentage is of its parent's limit.
  "delegate.wall_time_ms": z.int().min(1).max(MAX_TIME_MS),
  "delegate.max_steps_percent": Percent,
  "delegate.context_tokens_percent": Percent,
  hooks: z.array(Hook).max(MAX_HOOKS),
  "skills.directories": Paths,
};

type FileOnlyKeys = Undotted<{ [Key in keyof typeof FILE_ONLY_KEYS]: z.infer<(typeof FILE_ONLY_KEYS)[Key]> }>;

/** In a layer, `--allow` becomes a map from capability to boolean, so that a capability can also be turned off. */
type KeyValue<Name extends SettingName> = Table[Name]["type"]["kind"] extends "grants"
  ? Partial<Record<(typeof CAPABILITIES)[number], boolean>>
  : SettingValue<Name>;

/** The given settings from table.ts, nested by their dotted config keys. */
export type SettingKeys<Names extends NameWith<"key">> = Undotted<{
  [Name in Names as Table[Name]["key"]]: KeyValue<Name>;
}>;

export type Config = FileOnlyKeys & SettingKeys<NameWith<"inFiles">>;
export type ProviderEntry = z.infer<typeof ProviderEntry>;

/** `qi trust` and the advice on an unknown key list keys in this order. A key that is not named here comes last. */
const KEY_ORDER =
  `version language provider model effort mode max_steps max_wait_ms max_actions_per_step context_window_tokens
  compact_at_tokens max_output_tokens providers roles capabilities sandbox.kind sandbox.image sandbox paths.deny_read paths.deny_write
  paths.sensitive paths.reveal paths environment commands.allow commands network.allow network verify undo budget notify
  telemetry ui delegate memory system_prompt append_system_prompt codeact hooks skills`.split(/\s+/);

/** This is the schema of config.toml, of a project's policy.toml and of a repository's own. */
export const ConfigFile = buildFileSchema();

function buildFileSchema(): z.ZodType<Config> {
  const keys = Object.entries<z.ZodType>(FILE_ONLY_KEYS);
  for (const { key, inFiles, type } of SETTINGS) {
    if (key && inFiles) keys.push([key, fileSchemaOf(type)]);
  }
  const schemas = {};
  for (const [key, schema] of keys.sort(([a], [b]) => rankKey(a) - rankKey(b))) setKey(schemas, key, schema);
  return toTableSchema(schemas) as z.ZodType<Config>;
}

function rankKey(key: string): number {
  const rank = KEY_ORDER.findIndex((name) => key === name || key.startsWith(`${name}.`));
  return rank < 0 ? KEY_ORDER.length : rank;
}

/** Every key of a TOML table is optional, and an unknown one is an error. */
function toTableSchema(schemas: object): z.ZodType {
  const shape = Object.entries(schemas).map(([name, each]) => [
    name,
    each instanceof z.ZodType ? each : toTableSchema(each),
  ]);
  return z.strictObject(Object.fromEntries(shape)).partial();
}
