// A script's options, which may come from plain JavaScript and so are checked.

import * as z from "zod";
import { addressProblem } from "../../proto/domain/providers.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import {
  CAPABILITIES,
  EFFORTS,
  HOST_ADVICE,
  MAX_STEPS,
  MAX_SYSTEM_PROMPT_CHARS,
  MAX_TIME_MS,
  MODES,
  normalHost,
  SANDBOXES,
  VARIABLE_ADVICE,
  VARIABLE_NAME,
} from "../settings/choices.ts";
import { schemaText } from "../settings/extensions/json.ts";
import { checked } from "../settings/file.ts";
import type { RunFlags } from "../settings/flags.ts";
import type * as Api from "./api.d.ts";

const Text = z.string().regex(/\S/, "must not be empty");
const Callback = z.unknown().refine((value) => typeof value === "function", "must be a function");
const Settings = {
  allow: z.array(z.enum(CAPABILITIES)),
  verify: z.union([Text, z.array(Text)], "must be a command, or a list of them"),
  mode: z.enum(MODES),
  safe: z.boolean(),
  sandbox: z.enum(SANDBOXES),
  image: Text,
  allowDomain: z.array(z.string().refine(normalHost, HOST_ADVICE)),
  addDir: z.array(Text),
  reveal: z.array(Text),
  writableDir: z.array(Text),
  allowSocket: z.array(Text),
  passEnv: z.array(z.string().regex(VARIABLE_NAME, VARIABLE_ADVICE)),
  worktree: z.boolean(),
  provider: Text,
  model: Text,
  baseUrl: z.string().refine((url) => !addressProblem(url), { error: ({ input }) => addressProblem(String(input)) }),
  effort: z.enum(EFFORTS),
  maxSteps: z.int().min(1).max(MAX_STEPS),
  maxCost: z.number().positive(),
  maxTokens: z.int().min(1),
  maxTimeMs: z.int().min(1).max(MAX_TIME_MS),
  systemPrompt: Text.max(MAX_SYSTEM_PROMPT_CHARS),
  appendSystemPrompt: Text.max(MAX_SYSTEM_PROMPT_CHARS),
  codeact: z.boolean(),
  config: Text,
  signal: z.unknown().refine((value) => value instanceof AbortSignal, "must be an AbortSignal"),
  onApproval: Callback,
  onQuestion: Callback,
};
const Place = { workspace: Text, env: z.looseObject({}) };
const Prompted = { name: Text, attach: z.array(Text), output: z.unknown() };
const SHAPES = {
  session: { ...Settings, ...Place, id: Text, name: Text },
  alone: { ...Settings, ...Place, ...Prompted },
  run: { ...Settings, ...Prompted },
  resume: { ...Settings, answer: Text, accept: z.boolean() },
};

export function checkOptions(kind: keyof typeof SHAPES, options: unknown): void {
  checked(z.strictObject(SHAPES[kind]).partial(), options, "options");
}

export function flagsOf(settings: Api.Settings): RunFlags {
  const { allow, verify, allowDomain, addDir, reveal, provider, maxTimeMs } = settings;
  return {
    ...settings,
    allow: allow?.slice(),
    verify: verify === undefined ? undefined : [verify].flat(),
    allowDomain: allowDomain?.flatMap((host) => normalHost(host) ?? []),
    addDir: addDir?.slice(),
    reveal: reveal?.slice(),
    writableDir: settings.writableDir?.slice(),
    allowSocket: settings.allowSocket?.slice(),
    passEnv: settings.passEnv?.slice(),
    provider: provider?.toLowerCase(),
    maxTime: maxTimeMs,
  };
}

export function outputSchemaOf(output: Api.RunOptions["output"]): string | undefined {
  if (output === undefined) return undefined;
  const standard = output?.["~standard"];
  if (standard && !standard.jsonSchema)
    throw new Refusal(
      "options: output cannot give its JSON Schema. Use zod 4.2 or later, and not zod/mini, or give the JSON Schema.",
    );
  if (!standard) return schemaText(output, "options: output");
  try {
    return JSON.stringify(standard.jsonSchema.input({ target: "draft-2020-12" }));
  } catch (error) {
    throw new Refusal(`options: output must be of what JSON can hold. ${messageOf(error)}.`);
  }
}
