import * as z from "zod";
import { addressProblem } from "../../proto/domain/providers.ts";
import { TOOLS } from "../../proto/gen/tools.ts";

import {
  CAPABILITIES,
  DENSITIES,
  EFFORTS,
  HOST_ADVICE,
  MAX_STEPS,
  MAX_SYSTEM_PROMPT_CHARS,
  MAX_TIME_MS,
  MODES,
  NOTIFICATIONS,
  normalHost,
  SANDBOXES,
  VARIABLE_ADVICE,
  VARIABLE_NAME,
} from "./choices.ts";

// Each of these schemas reads a file or two, and compiling it would take longer than that.
z.config({ jitless: true });

export function choice<const Values extends readonly [string, ...string[]]>(
  values: Values,
): z.ZodType<Values[number], string> {
  return z.string().toLowerCase().pipe(z.enum(values));
}

export const Version: z.ZodLiteral<1> = z.literal(1, "must be 1, without quotes; a later version needs a newer Qi");

const BaseUrl = z.string().refine((address) => !addressProblem(address), {
  error: ({ input }): string | undefined => addressProblem(String(input)),
});

const Globs = z.array(z.string().min(1));
const MAX_RULES = 1000;
const Rule = z.string().trim().min(1).max(4096);
const Paths = z.array(Rule.regex(/^[^!]/, "must not start with !; there are no exceptions to a rule")).max(MAX_RULES);
const Hosts = z.array(z.string().transform(normalHost).pipe(z.string(HOST_ADVICE))).max(MAX_RULES);
const Commands = z
  .array(
    Rule.regex(
      /^(?!\w+=)(?:[^;&|<>$`(){}*?[\]#'"\\\n]|'[^']*'|"[^"$`\\]*")+( \*)?$/,
      'must be one plain command, such as "git status", or "npm run *" for any further arguments; quote other signs',
    ),
  )
  .max(MAX_RULES);
const Named = z.string().regex(/^[^/\s]+(\/\S+)?$/, 'must be "provider" or "provider/model"');
const Tokens = z
  .int()
  .min(1)
  .max(2 ** 31);
const Dollars = z.number().min(0);
const Percent = z.int().min(1).max(100);

const Prompt = z.string().trim().max(MAX_SYSTEM_PROMPT_CHARS);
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

const ProviderEntry = z
  .strictObject({
    wire: choice(["chat", "responses", "anthropic", "gemini"]),
    base_url: BaseUrl,
    api_key_env: z
      .string()
      .regex(
        /^(?!.*[a-z].*[A-Z])(?!\w*[A-Za-z0-9]{24})[A-Za-z_]\w*$/,
        "must be the name of an environment variable, not the key itself",
      ),
    max_output_tokens: Tokens,
    vision: z.boolean(),
    price: z.strictObject({ input: Dollars, output: Dollars, cached: Dollars.optional() }),
    project: z.string().regex(/^[\w.:-]+$/, "must be a Google Cloud project's id"),
    location: z.string().regex(/^[a-z0-9-]+$/, "must be a region such as us-central1, or global"),
    idle_timeout_ms: z.int().min(100).max(3_600_000),
  })
  .partial();

/** config.toml, a project's policy.toml and a repository's own. */
export const ConfigFile = z
  .strictObject({
    version: Version,
    language: choice(["en", "zh"]),
    provider: z.string().toLowerCase().min(1),
    model: z.string().min(1),
    effort: choice(EFFORTS),
    mode: choice(MODES),
    max_steps: z.int().min(1).max(MAX_STEPS),
    max_actions_per_step: z.int().min(1).max(64),
    context_window_tokens: Tokens,
    max_output_tokens: Tokens,
    providers: z.record(z.string(), ProviderEntry),
    roles: z
      .strictObject({ planner: Named, delegate: Named, summary: Named, backups: z.array(Named).max(8) })
      .partial(),
    capabilities: z.partialRecord(z.enum(CAPABILITIES), z.boolean()),
    sandbox: z
      .strictObject({
        kind: choice(SANDBOXES),
        image: z.string().min(1),
        forward_ports: z.boolean(),
        memory_mib: z
          .int()
          .min(16)
          .max(2 ** 24),
        cpus: z.number().min(0.01),
        processes: z
          .int()
          .min(16)
          .max(2 ** 22),
      })
      .partial(),
    paths: z
      .strictObject({
        deny_read: Paths,
        deny_write: Paths,
        sensitive: Paths,
        reveal: Paths,
        mounts: Paths,
        writable: Paths,
        sockets: Paths,
      })
      .partial(),
    environment: z
      .strictObject({ pass: z.array(z.string().regex(VARIABLE_NAME, VARIABLE_ADVICE)).max(MAX_RULES) })
      .partial(),
    commands: z.strictObject({ allow: Commands, deny: Commands, sandboxed: z.boolean() }).partial(),
    network: z.strictObject({ allow: Hosts, fetch_private: Hosts }).partial(),
    verify: z.strictObject({ test_files: Globs, config_files: Globs, exempt_files: Globs }).partial(),
    undo: z.strictObject({ max_gb: z.number().positive().max(1e6) }).partial(),
    telemetry: z.strictObject({ otlp_endpoint: BaseUrl }).partial(),
    ui: z
      .strictObject({
        timeline_density: choice(DENSITIES),
        notify: choice(NOTIFICATIONS),
        theme: z.string().toLowerCase(),
      })
      .partial(),
    delegate: z
      .strictObject({
        wall_time_ms: z.int().min(1).max(MAX_TIME_MS),
        max_steps_percent: Percent,
        context_tokens_percent: Percent,
      })
      .partial(),
    memory: z.strictObject({ enabled: z.boolean(), auto_accept_project: z.boolean() }).partial(),
    system_prompt: Prompt,
    append_system_prompt: Prompt,
    codeact: z.boolean(),
    hooks: z.array(Hook).max(MAX_HOOKS),
    skills: z.strictObject({ directories: Paths }).partial(),
  })
  .partial();

export type Config = z.infer<typeof ConfigFile>;
export type ProviderEntry = z.infer<typeof ProviderEntry>;
