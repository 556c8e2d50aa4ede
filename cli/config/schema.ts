import * as z from "zod";

import { addressProblem, CAPABILITIES, EFFORTS, MAX_STEPS, MODES, SANDBOXES } from "./choices.ts";

function choice<const Values extends readonly [string, ...string[]]>(
  values: Values,
): z.ZodType<Values[number], string> {
  return z.string().toLowerCase().pipe(z.enum(values));
}

const BaseUrl = z.string().refine((address) => !addressProblem(address), {
  error: ({ input }): string | undefined => addressProblem(String(input)),
});

const Globs = z.array(z.string().min(1));
const Percent = z.int().min(1).max(100);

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
    idle_timeout_ms: z.int().min(100).max(3_600_000),
  })
  .partial();

/** Both config.toml and a project's policy.toml. */
export const ConfigFile = z
  .strictObject({
    version: z.literal(1, "must be 1; a later version needs a newer Qi"),
    language: choice(["en", "zh"]),
    provider: z.string().toLowerCase().min(1),
    model: z.string().min(1),
    effort: choice(EFFORTS),
    mode: choice(MODES),
    max_steps: z.int().min(1).max(MAX_STEPS),
    max_actions_per_step: z.int().min(1).max(64),
    context_window_tokens: z.int().min(1),
    providers: z.record(z.string(), ProviderEntry),
    capabilities: z.partialRecord(z.enum(CAPABILITIES), z.boolean()),
    sandbox: z.strictObject({ kind: choice(SANDBOXES), image: z.string().min(1) }).partial(),
    verify: z.strictObject({ test_files: Globs, config_files: Globs, exempt_files: Globs }).partial(),
    telemetry: z.strictObject({ otlp_endpoint: BaseUrl }).partial(),
    ui: z.strictObject({ timeline_density: choice(["compact", "standard", "diagnostic"]) }).partial(),
    delegate: z
      .strictObject({ wall_time_ms: z.int().min(1), max_steps_percent: Percent, context_tokens_percent: Percent })
      .partial(),
    memory: z.strictObject({ enabled: z.boolean(), auto_accept_project: z.boolean() }).partial(),
  })
  .partial();

export type Config = z.infer<typeof ConfigFile>;
export type ProviderEntry = z.infer<typeof ProviderEntry>;
