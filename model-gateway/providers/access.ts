// Decides which API key may go to a provider. A key belongs to one URL origin: an environment variable's key to the
// origin that its provider is set up with, and a login, which is a stored key, to the origin that it was stored for.
// An address in a request moves neither.
import { refusal, stateProblem } from "../../proto/domain/problems/index.ts";
import { originOf } from "../../proto/domain/providers.ts";
import type { Access, AccessKeySource, GoogleAccount, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import type { Problem } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import {
  addressProvider,
  findAddressVariable,
  findEntry,
  findKnownProvider,
  findLogin,
  isBuiltInAddress,
  type Query,
  readVariable,
} from "./addresses.ts";
import { type AwsVariables, findAwsSource, pickAwsVariables } from "./aws-variables.ts";
import { BUILT_IN_PROVIDERS } from "./built-in.ts";

/** Every address at these hosts needs a key. */
const CLOUD_HOST = /\.(amazonaws|azure)\.com$/;

interface Statement {
  message: string;
  problem?: Problem;
}

/** An `Access`, with the parts that never leave the gateway. */
export interface ResolvedAccess extends Access {
  provider: Provider;
  /** It is empty unless the key's source is a variable. */
  key: string;
  /** It is empty unless the key's source is an AWS account. */
  awsVariables: AwsVariables;
  headers: Record<string, string>;
  /** What to say if the provider refuses the key, or wants one. */
  onRejection: Statement;
  /** Why the provider cannot be called. It is set exactly when `lacksKey` is. */
  obstacle?: Statement;
}

export function resolveAccess(query: Query, id: string): ResolvedAccess {
  const known = findKnownProvider(query, id);
  const access = findKey(query, known, addressProvider(query, known));
  return isAtOwnOrigin(known, access.provider) ? addHeaders(query, access) : access;
}

export function refuseIfLackingKey({ obstacle }: ResolvedAccess): void {
  if (obstacle) throw new Refusal(obstacle.message, "other", obstacle.problem);
}

function isAtOwnOrigin(known: Provider, provider: Provider): boolean {
  return !known.baseUrl || originOf(known) === originOf(provider);
}

/** `known` is the provider as the user has set it up, and `provider` has the address of this request. */
function findKey(query: Query, known: Provider, provider: Provider): ResolvedAccess {
  const { id } = provider;
  const divertingVariable = findDivertingVariable(query, provider);
  const mayUseVariable = !divertingVariable && isAtOwnOrigin(known, provider);
  const variableKey = readVariable(query, provider.apiKeyEnv);
  const login = findLogin(query, id);
  const addressVariable = findAddressVariable(query, known);
  const isAddressFromVariable = addressVariable && !divertingVariable && !query.baseUrl;
  const addressNote = isAddressFromVariable ? `The address comes from ${addressVariable}.` : "";
  const values = { provider: id, baseUrl: query.baseUrl };

  if (mayUseVariable && variableKey) {
    const message = joinSentences(`Check the key in ${provider.apiKeyEnv}.`, addressNote);
    return { ...accessWith(query, provider, "variable", { message }), key: variableKey };
  }
  if (login && originOf(login) === originOf(provider)) {
    const code = provider.dialect === "chatgpt" ? "signInRefused" : "storedKeyRefused";
    const defaultModel = provider.defaultModel || login.defaultModel;
    return accessWith(query, { ...provider, defaultModel }, "login", stateProblem(code, values));
  }
  if (mayUseVariable && provider.dialect === "vertex" && query.googleAccount) {
    return accessWithGoogleAccount(query, provider, query.googleAccount);
  }
  const awsAccess = mayUseVariable && provider.dialect === "bedrock" && findAwsAccess(query, provider);
  if (awsAccess) return awsAccess;

  const keyAddressVariable = divertingVariable ?? addressVariable;
  const keyAddress = keyAddressVariable ? `the address in ${keyAddressVariable}` : originOf(known);
  const variableNote = variableKey ? `${provider.apiKeyEnv} is for ${keyAddress} alone.` : "";
  const note = login ? `The stored key is for ${originOf(login)} alone.` : variableNote;
  const variable = mayUseVariable ? provider.apiKeyEnv : "";
  const onRejection = stateProblem("noKeyWasSent", { ...values, variable, note: joinSentences(note, addressNote) });
  const access = accessWith(query, provider, "no_key", onRejection);
  if (provider.dialect === "chatgpt") return { ...access, lacksKey: true, obstacle: stateProblem("notSignedIn") };
  if (!variable || !isKnownToNeedKey(query, provider)) return access;
  const code = provider.dialect === "bedrock" ? "awsCredentialsMissing" : "providerNeedsKey";
  return { ...access, lacksKey: true, obstacle: stateProblem(code, { ...values, variable, note }) };
}

/** A server at any other address may need no key, and will say so itself if it does. */
function isKnownToNeedKey(query: Query, { id, baseUrl, fromCatalog }: Provider): boolean {
  if (findEntry(query, id)?.apiKeyEnv || isBuiltInAddress(baseUrl)) return true;
  return fromCatalog || CLOUD_HOST.test(new URL(baseUrl).hostname);
}

function addHeaders(query: Query, access: ResolvedAccess): ResolvedAccess {
  const { id } = access.provider;
  const { headers = {}, headersEnv = {} } = findEntry(query, id) ?? {};
  const all = { ...headers };
  for (const [header, variable] of Object.entries(headersEnv)) {
    const value = readVariable(query, variable);
    if (!/^[ -~]+$/.test(value)) {
      const obstacle = stateProblem("headerVariableUnusable", { provider: id, header, variable });
      return { ...access, lacksKey: true, obstacle };
    }
    all[header] = value;
  }
  return { ...access, headers: all };
}

function accessWith(
  query: Query,
  provider: Provider,
  keySource: AccessKeySource,
  onRejection: Statement,
): ResolvedAccess {
  const noSecrets = { key: "", awsVariables: {}, headers: {} };
  return { ...noSecrets, provider, keySource, lacksKey: false, requestedBaseUrl: query.baseUrl, onRejection };
}

function findAwsAccess(query: Query, provider: Provider): ResolvedAccess | undefined {
  const awsVariables = pickAwsVariables(query.variables);
  if (!findAwsSource(awsVariables)) return undefined;
  return { ...accessWith(query, provider, "aws_account", stateProblem("awsCredentialsRefused")), awsVariables };
}

function accessWithGoogleAccount(query: Query, provider: Provider, account: GoogleAccount): ResolvedAccess {
  const { path, readError } = account;
  if (readError) throw refusal("googleAccountUnreadable", { path, cause: readError });
  const project = provider.project || account.project;
  const message = `Check the account in ${path}.`;
  const access = accessWith(query, { ...provider, project }, "google_account", { message });
  if (project) return access;
  const obstacle = stateProblem("googleAccountHasNoProject", { path, provider: provider.id });
  return { ...access, lacksKey: true, obstacle };
}

/**
 * With OPENAI_BASE_URL at a reseller, OPENAI_API_KEY is that reseller's key, and OpenAI must not get it whatever the
 * settings say. Returns the name of such a variable, if this provider would take the key to its maker's own host.
 */
function findDivertingVariable(query: Query, provider: Provider): string | undefined {
  const hasSameKey = ({ apiKeyEnv, tokenEnv }: Provider): boolean =>
    provider.apiKeyEnv !== "" && [apiKeyEnv, tokenEnv].includes(provider.apiKeyEnv);
  const maker = BUILT_IN_PROVIDERS.find(
    (each) => each.baseUrl && each.baseUrlEnv && hasSameKey(each) && isMakersHost(provider.baseUrl, each),
  );
  if (!maker) return undefined;
  const address = readVariable(query, maker.baseUrlEnv);
  return address && !isMakersHost(address, maker) ? maker.baseUrlEnv : undefined;
}

/** A maker's regional hosts, such as us-east5-aiplatform.googleapis.com, end with its main one. */
function isMakersHost(address: string, maker: Provider): boolean {
  return URL.parse(address)?.hostname.endsWith(new URL(maker.baseUrl).hostname) ?? false;
}

function joinSentences(...sentences: string[]): string {
  return sentences.filter(Boolean).join(" ");
}
