// Asks a provider's own server which models it has, and a local server how large its context window really is.
import * as z from "zod";
import { Model, type Provider } from "../proto/gen/qi/v1/gateway.ts";
import { rethrowIfBug } from "../proto/sys/errors.ts";
import type { Credential } from "./credentials.ts";
import { USER_AGENT } from "./transport.ts";
import { toHttpError } from "./wire-error.ts";

const TIMEOUT_MS = 3000;
const MAX_BYTES = 16 * 1024 * 1024;
const LOCAL_HOST = /^(localhost|(127|10|192\.168|172\.(1[6-9]|2\d|3[01]))\.[\d.]+|\[::1\]|.+\.(local|internal))$/;

const WindowTokens = z
  .int()
  .min(0)
  .max(2 ** 31)
  .nullish()
  .catch(undefined);
const ListedModel = z.object({
  id: z.string(),
  owned_by: z.string().nullish().catch(undefined),
  max_model_len: WindowTokens,
  context_length: WindowTokens,
  loaded_context_length: WindowTokens,
  meta: z.object({ n_ctx: WindowTokens }).nullish(),
});
const ModelList = z.object({ data: z.array(ListedModel).nullish() });
/** A ChatGPT subscription has a list of another shape, with its best models first. */
const PlanModelList = z.object({
  models: z.array(z.object({ slug: z.string(), visibility: z.string(), context_window: WindowTokens })),
});
const OllamaLoadedModels = z.object({ models: z.array(z.object({ name: z.string(), context_length: WindowTokens })) });
const LlamaCppProperties = z.object({ default_generation_settings: z.object({ n_ctx: WindowTokens }) });

type ListedModel = z.infer<typeof ListedModel>;

/** A kind of local server, whose list of models does not have the window. */
interface LocalServer {
  /** The id of its built-in provider. */
  id: string;
  /** What its list of models has as a model's owner. */
  owner: string;
  /** It knows the window only once a request has made it load the model. */
  loadsOnDemand: boolean;
  path: string;
  readWindow(answer: unknown, model: string): number | null | undefined;
}

const LOCAL_SERVERS: readonly LocalServer[] = [
  {
    id: "ollama",
    owner: "library",
    loadsOnDemand: true,
    path: "/api/ps",
    readWindow: (answer, model) =>
      OllamaLoadedModels.parse(answer).models.find(({ name }) => name === model || name === `${model}:latest`)
        ?.context_length,
  },
  {
    id: "llama.cpp",
    owner: "llamacpp",
    loadsOnDemand: false,
    path: "/props",
    readWindow: (answer) => LlamaCppProperties.parse(answer).default_generation_settings.n_ctx,
  },
  {
    id: "lmstudio",
    owner: "organization_owner",
    loadsOnDemand: true,
    path: "/api/v0/models",
    readWindow: (answer, model) => ModelList.parse(answer).data?.find(({ id }) => id === model)?.loaded_context_length,
  },
];

/** The answer that each held key's server gave, once asking again would not change it. */
const knownWindows = new WeakMap<Credential, number>();

export async function listServerModels(credential: Credential): Promise<Model[]> {
  const { provider } = credential;
  if (provider.wire === "gemini") return [];
  const answer = await getJson(credential, modelsUrlOf(provider));
  if (provider.dialect === "chatgpt") {
    const visible = PlanModelList.parse(answer).models.filter(({ visibility }) => visibility === "list");
    return visible.map(({ slug, context_window }) => Model.create({ id: slug, contextWindow: context_window ?? 0 }));
  }
  return (ModelList.parse(answer).data ?? []).map((each) =>
    Model.create({ id: each.id, contextWindow: windowOf(each) }),
  );
}

/** A built-in local server is asked even if a window is set, since it may have been started with a smaller one. */
export function shouldAskForWindow({ id, baseUrl, dialect, wire }: Provider, isWindowKnown: boolean): boolean {
  if (id === "vllm" || LOCAL_SERVERS.some((server) => server.id === id)) return true;
  return !isWindowKnown && !dialect && wire !== "gemini" && LOCAL_HOST.test(new URL(baseUrl).hostname);
}

/** Returns 0 if the server is not one to ask, or does not say. Until it has replied, it may still be starting. */
export async function findServerWindow(credential: Credential, model: string, hasReplied = false): Promise<number> {
  if (!credential.asksForWindow) return 0;
  const known = knownWindows.get(credential);
  if (known !== undefined) return known;
  const { tokens, isFinal } = await askForWindow(credential, model).catch((error) => {
    // The call of the model reports a server that is not there.
    if (!(error instanceof SyntaxError || error instanceof z.ZodError)) rethrowIfBug(error);
    return { tokens: 0, isFinal: hasReplied };
  });
  if (isFinal) knownWindows.set(credential, tokens);
  return tokens;
}

async function askForWindow(credential: Credential, model: string): Promise<{ tokens: number; isFinal: boolean }> {
  const { provider } = credential;
  const models = ModelList.parse(await getJson(credential, modelsUrlOf(provider))).data ?? [];
  // A server with one model answers to any name.
  const listed = models.length === 1 ? models[0] : models.find(({ id }) => id === model);
  const server = LOCAL_SERVERS.find(
    ({ id, owner }) => id === provider.id || models.some(({ owned_by }) => owned_by === owner),
  );
  const listedTokens = listed ? windowOf(listed) : 0;
  if (!server || listedTokens) return { tokens: listedTokens, isFinal: true };
  const tokens = server.readWindow(await getJson(credential, rootOf(provider) + server.path), model) ?? 0;
  return { tokens, isFinal: tokens > 0 || !server.loadsOnDemand };
}

function windowOf({ max_model_len, context_length, meta }: ListedModel): number {
  return max_model_len ?? context_length ?? meta?.n_ctx ?? 0;
}

function rootOf({ baseUrl }: Provider): string {
  return baseUrl.replace(/(\/v1)?\/?$/, "");
}

function modelsUrlOf(provider: Provider): string {
  return provider.wire === "anthropic" ? `${rootOf(provider)}/v1/models` : provider.baseUrl.replace(/\/?$/, "/models");
}

async function getJson({ provider, key, fetch }: Credential, url: string): Promise<unknown> {
  const auth =
    provider.wire === "anthropic"
      ? { "x-api-key": key, "anthropic-version": "2023-06-01" }
      : { authorization: `Bearer ${key}` };
  const response = await fetch(url, {
    headers: { "user-agent": USER_AGENT, ...(key && auth) } as Record<string, string>,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    size: MAX_BYTES,
  });
  const text = await response.text();
  if (!response.ok) throw toHttpError(response.status, text, response.headers);
  return JSON.parse(text);
}
