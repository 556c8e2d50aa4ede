import { once } from "node:events";
import { refusal } from "../proto/domain/problems/index.ts";
import { SIGN_IN_PROVIDER } from "../proto/domain/providers.ts";
import {
  type Access,
  type AccessList,
  type BeginSignInResponse,
  type CatalogSummary,
  type ChosenModel,
  type ConverseResponse,
  type FinishSignInResponse,
  HeldKey,
  type HoldResponse,
  type LogoutResponse,
  type Message,
  type Model,
  type ModelGatewayServiceImplementation,
  type ModelList,
  ModelRequest,
  Opening,
  type Provider,
  type ProviderCall,
  type ProviderList,
  type ProviderVariables,
  type Route,
} from "../proto/gen/qi/v1/gateway.ts";
import type { Empty, Fingerprints } from "../proto/gen/qi/v1/types.ts";
import type { ServiceMethods } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { Budget } from "./budget.ts";
import { Catalog } from "./catalog/catalog.ts";
import { describeModel, listCurrentModels } from "./catalog/models.ts";
import { refreshCatalog } from "./catalog/refresh.ts";
import { type Credential, Credentials } from "./credentials.ts";
import { toModelFault } from "./faults.ts";
import { generateWithinLimits } from "./limits.ts";
import { type ResolvedAccess, resolveAccess } from "./providers/access.ts";
import { findEntry, type Query } from "./providers/addresses.ts";
import { pickAwsVariables, readProfileRegion } from "./providers/aws-variables.ts";
import {
  chooseModel,
  findNamedProvider,
  fitToModel,
  listAllProviders,
  listUsableProviders,
} from "./providers/choice.ts";
import { listProviderPorts } from "./providers/ports.ts";
import { listKeys, listVariables } from "./providers/variables.ts";
import { RateLimits } from "./rate-limits.ts";
import { findServerWindow, listServerModels, shouldAskForWindow } from "./server-models.ts";
import { SignIns } from "./sign-in.ts";
import { Vault } from "./vault.ts";
import { loadWire } from "./wire/index.ts";

const DEFAULT_IDLE_TIMEOUT_MS = 300_000;

export function gatewayService(home: string): ServiceMethods<ModelGatewayServiceImplementation> {
  const vault = new Vault(home);
  const catalog = new Catalog(home);
  const signIns = new SignIns(vault);
  const credentials = new Credentials(vault, catalog, signIns);
  const limits = { budget: new Budget(home), rateLimits: new RateLimits() };
  const toQuery = async (given: ModelRequest | undefined): Promise<Query> => {
    const request = required(given, "request");
    const profileRegion = await readProfileRegion(pickAwsVariables(request.variables));
    return { ...request, logins: credentials.listLogins(), catalog, profileRegion };
  };
  /** Finds the default model after a ChatGPT sign-in. If the models cannot be listed, the user has to name one. */
  const findFirstModel = async (provider: Provider, route: Route | undefined): Promise<string> => {
    const { models } = await listModels(catalog, credentials.open(HeldKey.create({ provider, route })));
    return models[0]?.id ?? "";
  };
  return {
    currentWork: (): string[] => credentials.listHeldProviders().map((id) => `a Run on ${id}`),
    listVariables: async ({ providers, entries }): Promise<ProviderVariables> =>
      listVariables(await toQuery(ModelRequest.create({ entries })), providers),
    listKnownProviders: async (request): Promise<ProviderList> => ({
      providers: listAllProviders(await toQuery(request)),
    }),
    listUsableProviders: async (request): Promise<AccessList> => ({
      accesses: listUsableProviders(await toQuery(request)),
    }),
    findProvider: async (request): Promise<Access> => findNamedProvider(await toQuery(request)),
    chooseModel: async (request): Promise<ChosenModel> => chooseModel(await toQuery(request)),
    async listModels(call): Promise<ModelList> {
      const query = await toQuery(call.request);
      return listModels(catalog, credentials.open(toHeldKey(query, resolveAccess(query, query.provider), call)));
    },
    refreshCatalog: (request): Promise<CatalogSummary> => refreshCatalog(catalog, request),
    async *hold(request, { signal }): AsyncGenerator<HoldResponse> {
      const call = required(request.call, "call");
      const query = await toQuery(call.request);
      // The model has been chosen already. If its key has gone since, the provider's refusal leads to a backup model.
      const access = resolveAccess(query, query.provider);
      const facts = describeModel(catalog, access.provider, query.model);
      const provider = fitToModel(query, access.provider, facts);
      if (request.budget) limits.budget.set(request.budget);
      if (request.needsPrice) refuseIfPriceUnknown(provider, facts);
      const asksForWindow = shouldAskForWindow(provider, query.windowTokens + facts.contextWindow > 0);
      const release = credentials.hold(request, { ...toHeldKey(query, { ...access, provider }, call), asksForWindow });
      // The wire loads while the kernel starts the Run.
      setImmediate(() => Promise.allSettled([loadWire(provider.wire)]));
      try {
        yield {
          secrets: credentials.fingerprint(listKeys(query)),
          providerPorts: listProviderPorts(query, provider),
          windowTokens: await findServerWindow(required(credentials.get(request.handle), "the key"), query.model),
        };
        if (!signal.aborted) await once(signal, "abort");
      } finally {
        release();
      }
    },
    async drop({ handle }): Promise<Empty> {
      credentials.drop(handle);
      return {};
    },
    async login(request): Promise<Empty> {
      credentials.login(request);
      return {};
    },
    async beginSignIn({ call, redirectUri, newAccount }): Promise<BeginSignInResponse> {
      const { provider } = resolveAccess(await toQuery(call?.request), SIGN_IN_PROVIDER);
      return { url: await signIns.begin(provider, call?.route, redirectUri, newAccount) };
    },
    finishSignIn: ({ callbackUrl }): Promise<FinishSignInResponse> => signIns.finish(callbackUrl, findFirstModel),
    async logout({ provider, route }): Promise<LogoutResponse> {
      const revocationError = provider === SIGN_IN_PROVIDER ? await signIns.revoke(route) : "";
      credentials.logout(provider);
      return { revocationError };
    },
    listLogins: async (): Promise<ProviderList> => ({ providers: credentials.listLogins() }),
    fingerprint: async ({ keys }): Promise<Fingerprints> => ({ secrets: credentials.fingerprint(keys) }),
    async *converse(requests, { signal }): AsyncGenerator<ConverseResponse> {
      let opening = Opening.create();
      let messages: Message[] = [];
      for await (const request of requests) {
        if (request.opening) {
          opening = request.opening;
          messages = [];
        }
        for (const message of request.messages) messages.push(message);
        if (request.generate) {
          const credential = credentials.get(request.generate.handle);
          yield* generateWithinLimits(limits, { credential, opening, messages, request: request.generate }, signal);
        }
      }
    },
  };
}

/** Takes the models from the catalog. If that does not have the provider, its own server is asked. */
async function listModels(catalog: Catalog, credential: Credential): Promise<ModelList> {
  const listed = listCurrentModels(catalog, credential.provider);
  if (listed.length > 0) return { models: listed, fault: undefined };
  try {
    await credential.renewKey();
    const models = (await listServerModels(credential)).map(({ id, contextWindow }) => {
      const facts = credential.describeModel(id);
      return { ...facts, contextWindow: contextWindow || facts.contextWindow };
    });
    return { models, fault: undefined };
  } catch (error) {
    return { models: [], fault: toModelFault(error, credential) };
  }
}

function toHeldKey(query: Query, access: ResolvedAccess, call: ProviderCall): HeldKey {
  return {
    provider: access.provider,
    key: access.key,
    account: accountOf(access, call),
    headers: access.headers,
    route: call.route,
    idleTimeoutMs: findEntry(query, access.provider.id)?.idleTimeoutMs || DEFAULT_IDLE_TIMEOUT_MS,
    rejectionNote: access.onRejection.message,
    rejectionProblem: access.onRejection.problem,
    asksForWindow: false,
  };
}

function accountOf({ keySource, awsVariables }: ResolvedAccess, call: ProviderCall): string {
  if (keySource === "aws_account") return JSON.stringify(awsVariables);
  return keySource === "google_account" ? call.googleAccountJson : "";
}

function refuseIfPriceUnknown(provider: Provider, { id, price }: Model): void {
  // OpenRouter says in each reply what it charged.
  if (!price && provider.dialect !== "openrouter") throw refusal("priceUnknown", { provider: provider.id, model: id });
}
