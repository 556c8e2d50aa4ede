import { once } from "node:events";
import {
  Catalog,
  type ConverseResponse,
  type Generate,
  type Message,
  type ModelGatewayServiceImplementation,
  type ModelList,
  Opening,
} from "../proto/gen/qi/v1/gateway.ts";
import { type Empty, type Fingerprints, ModelFault } from "../proto/gen/qi/v1/types.ts";
import type { Served } from "../proto/rpc/serve.ts";
import { Refusal, required } from "../proto/sys/errors.ts";
import { CATALOG } from "./catalog.ts";
import { type Credential, Credentials } from "./credentials.ts";
import { faultOf, WireError } from "./faults.ts";
import { modelsOf } from "./models.ts";
import { priceOf } from "./prices.ts";
import { Vault } from "./vault.ts";
import { converse, wireOf } from "./wire/index.ts";

const NO_HANDLE: ModelFault = ModelFault.create({
  kind: "no_handle",
  message: "The client that held the key is gone.",
});

const NO_VISION = /\b(images?|image_url|input_image|vision|multi.?modal)\b/i;
const UNSEEN = "[You cannot see images, so this one was left out. Say so if the task depends on it.]";

export function gatewayService(home: string): Served<ModelGatewayServiceImplementation> {
  const credentials = new Credentials(new Vault(home));
  return {
    currentWork: (): string[] => credentials.providers().map((id) => `a Run on ${id}`),
    async drop({ handle }): Promise<Empty> {
      credentials.drop(handle);
      return {};
    },
    fingerprint: async ({ keys }): Promise<Fingerprints> => ({ secrets: credentials.fingerprints(keys) }),
    async getCatalog(): Promise<Catalog> {
      return Catalog.create({
        providers: [...CATALOG],
        logins: credentials.logins().flatMap(({ provider }) => provider ?? []),
      });
    },
    async listModels(request): Promise<ModelList> {
      const credential = credentials.open(request);
      return modelsOf(credential).then(
        (models) => ({ models, problem: "" }),
        (error: unknown) => ({ models: [], problem: faultOf(error, credential).message }),
      );
    },
    async login(request): Promise<Empty> {
      credentials.login(request);
      return {};
    },
    async logout({ id }): Promise<Empty> {
      credentials.logout(id);
      return {};
    },
    async *hold(request, { signal }): AsyncGenerator<Fingerprints> {
      const provider = required(request.provider, "provider");
      // OpenRouter says in each reply what it charged.
      if (request.pricedModel && provider.dialect !== "openrouter" && !(await priceOf(provider, request.pricedModel))) {
        throw new Refusal(
          `--max-cost cannot be kept, as the price of ${request.pricedModel} is unknown. Under [providers.${provider.id}], set price = { input = …, output = … } in dollars for a million tokens.`,
        );
      }
      const letGo = credentials.hold(request);
      // The wire and the prices load while the kernel starts the Run.
      setImmediate(() => Promise.allSettled([wireOf(provider.wire), priceOf(provider, provider.defaultModel)]));
      try {
        yield { secrets: credentials.fingerprints([request.key, ...request.otherKeys]) };
        if (!signal.aborted) await once(signal, "abort");
      } finally {
        letGo();
      }
    },
    async *converse(requests, { signal }): AsyncGenerator<ConverseResponse> {
      let opening = Opening.create();
      let messages: Message[] = [];
      for await (const request of requests) {
        if (request.opening) [opening, messages] = [request.opening, []];
        for (const message of request.messages) messages.push(message);
        if (request.generate)
          yield* generate(credentials.get(request.generate.handle), opening, messages, request.generate, signal);
      }
    },
  };
}

async function* generate(
  credential: Credential | undefined,
  opening: Opening,
  messages: readonly Message[],
  request: Generate,
  signal: AbortSignal,
): AsyncGenerator<ConverseResponse> {
  if (!credential) return yield { update: { $case: "fault", value: NO_HANDLE } };
  const { provider } = credential;
  try {
    yield* converse(
      { ...request, ...opening, messages: provider.blind ? messages.map(withoutImages) : messages, credential },
      signal,
    );
  } catch (error) {
    signal.throwIfAborted();
    const fault = faultOf(error, credential);
    const shown = !provider.blind && messages.some(({ images }) => images.length > 0);
    // Otherwise one image would end every later Step of the Session.
    if (shown && aboutImages(error, fault, request.model)) {
      provider.blind = true;
      Object.assign(fault, { kind: "transient", message: `${fault.message} Its images are left out from here on.` });
    }
    yield { update: { $case: "fault", value: fault } };
  }
}

/** A model's own name may hold such a word. llama.cpp says that it has no vision with a 500. */
function aboutImages(error: unknown, { kind }: ModelFault, model: string): boolean {
  if (!(error instanceof WireError) || (kind !== "fatal" && error.status !== 500)) return false;
  return NO_VISION.test(error.message.replaceAll(model.length > 4 ? model : "\0", ""));
}

function withoutImages(message: Message): Message {
  return message.images.length > 0 ? { ...message, images: [], text: `${message.text}\n${UNSEEN}` } : message;
}
