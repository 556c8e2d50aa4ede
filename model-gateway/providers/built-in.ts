// The built-in providers, as data. What is known of their models comes from the catalog.
import { CUSTOM_PROVIDER, SIGN_IN_PROVIDER } from "../../proto/domain/providers.ts";
import { Provider } from "../../proto/gen/qi/v1/gateway.ts";

interface Entry extends Partial<Provider> {
  id: string;
  /** Its name in the catalog, if that has it. */
  catalogId?: string;
}

/** These providers cut a reply short unless they are sent a limit. */
const LONG_REPLIES = { maxOutputTokens: 65_536 };
/** Several of OpenAI's models do no reasoning unless they are sent an effort. */
const OPENAI = { wire: "responses", defaultEffort: "medium" } as const;

/** With no provider configured, the first whose key variable is set is used. */
const ENTRIES: readonly Entry[] = [
  {
    ...OPENAI,
    id: "openai",
    dialect: "openai",
    baseUrl: "https://api.openai.com/v1",
    baseUrlEnv: "OPENAI_BASE_URL",
    apiKeyEnv: "OPENAI_API_KEY",
    defaultModel: "gpt-5.4-mini",
    catalogId: "openai",
  },
  {
    id: "anthropic",
    wire: "anthropic",
    baseUrl: "https://api.anthropic.com",
    baseUrlEnv: "ANTHROPIC_BASE_URL",
    apiKeyEnv: "ANTHROPIC_API_KEY",
    tokenEnv: "ANTHROPIC_AUTH_TOKEN",
    defaultModel: "claude-sonnet-5-5",
    catalogId: "anthropic",
  },
  {
    id: "google",
    wire: "gemini",
    baseUrl: "https://generativelanguage.googleapis.com",
    baseUrlEnv: "GOOGLE_GEMINI_BASE_URL",
    apiKeyEnv: "GEMINI_API_KEY",
    defaultModel: "gemini-3.8-flash",
    catalogId: "google",
  },
  {
    id: "vertex",
    wire: "gemini",
    dialect: "vertex",
    baseUrl: "https://aiplatform.googleapis.com",
    baseUrlEnv: "GOOGLE_VERTEX_BASE_URL",
    apiKeyEnv: "VERTEX_API_KEY",
    defaultModel: "gemini-3.8-flash",
    catalogId: "google-vertex",
  },
  {
    ...LONG_REPLIES,
    id: "deepseek",
    wire: "chat",
    dialect: "deepseek",
    baseUrl: "https://api.deepseek.com/v1",
    apiKeyEnv: "DEEPSEEK_API_KEY",
    defaultModel: "deepseek-flash",
    catalogId: "deepseek",
  },
  {
    id: "kimi",
    wire: "chat",
    dialect: "kimi",
    baseUrl: "https://api.kimi.com/coding/v1",
    apiKeyEnv: "KIMI_API_KEY",
    defaultModel: "k3",
    defaultEffort: "high",
    catalogId: "kimi-code-plan-cn",
  },
  {
    id: "moonshot",
    wire: "chat",
    dialect: "kimi",
    baseUrl: "https://api.moonshot.cn/v1",
    apiKeyEnv: "MOONSHOT_API_KEY",
    defaultModel: "kimi-k3",
    defaultEffort: "high",
    catalogId: "moonshotai-cn",
  },
  {
    id: "xai",
    wire: "responses",
    baseUrl: "https://api.x.ai/v1",
    apiKeyEnv: "XAI_API_KEY",
    defaultModel: "grok-4.5",
    catalogId: "xai",
  },
  {
    ...LONG_REPLIES,
    id: "volcengine-agent-plan",
    wire: "responses",
    dialect: "ark",
    baseUrl: "https://ark.cn-beijing.volces.com/api/plan/v3",
    apiKeyEnv: "ARK_API_KEY",
    defaultModel: "glm-latest",
    defaultEffort: "high",
  },
  {
    ...LONG_REPLIES,
    id: "qianwenai",
    wire: "responses",
    baseUrl: "https://token-plan.cn-beijing.maas.aliyuncs.com/compatible-mode/v1",
    apiKeyEnv: "QIANWENAI_API_KEY",
    defaultModel: "qwen3.8-max",
    catalogId: "alibaba-token-plan-cn",
  },
  {
    id: "openrouter",
    wire: "chat",
    dialect: "openrouter",
    baseUrl: "https://openrouter.ai/api/v1",
    apiKeyEnv: "OPENROUTER_API_KEY",
    catalogId: "openrouter",
  },
  {
    ...OPENAI,
    id: "azure",
    dialect: "azure",
    baseUrlEnv: "AZURE_OPENAI_ENDPOINT",
    apiKeyEnv: "AZURE_OPENAI_API_KEY",
    tokenEnv: "AZURE_OPENAI_AD_TOKEN",
    catalogId: "azure",
  },
  {
    id: "bedrock",
    wire: "anthropic",
    dialect: "bedrock",
    baseUrl: "https://bedrock-runtime.us-east-1.amazonaws.com",
    baseUrlEnv: "ANTHROPIC_BEDROCK_BASE_URL",
    apiKeyEnv: "AWS_BEARER_TOKEN_BEDROCK",
    defaultModel: "global.anthropic.claude-sonnet-5-5",
    catalogId: "amazon-bedrock",
  },
  { ...OPENAI, id: SIGN_IN_PROVIDER, dialect: "chatgpt", baseUrl: "https://api.openai.com/v1" },
  { id: "ollama", wire: "chat", baseUrl: "http://127.0.0.1:11434/v1" },
  { id: "llama.cpp", wire: "chat", baseUrl: "http://127.0.0.1:8080/v1" },
  { id: "lmstudio", wire: "chat", baseUrl: "http://127.0.0.1:1234/v1" },
  { id: "vllm", wire: "chat", baseUrl: "http://127.0.0.1:8000/v1" },
  { id: CUSTOM_PROVIDER, wire: "chat", apiKeyEnv: "QI_API_KEY" },
];

export const BUILT_IN_PROVIDERS: readonly Provider[] = ENTRIES.map((entry) => Provider.create(entry));

/** Returns undefined for a provider that the catalog does not have. */
export function catalogIdOf({ id, fromCatalog }: Provider): string | undefined {
  return fromCatalog ? id : ENTRIES.find((entry) => entry.id === id)?.catalogId;
}

/** Azure and a ChatGPT subscription serve OpenAI's own API. */
export function isOpenAi({ dialect }: Provider): boolean {
  return dialect === "openai" || dialect === "azure" || dialect === "chatgpt";
}
