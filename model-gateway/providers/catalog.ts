// The built-in providers, as data. Windows and prices that are not here come from the price list.
import { CUSTOM_PROVIDER } from "../../proto/domain/providers.ts";
import { type Model, Provider } from "../../proto/gen/qi/v1/gateway.ts";

type Entry = Partial<Omit<Provider, "models">> & { models?: Partial<Model>[] };

const TOKENS_1024K = 1_048_576;
const TOKENS_256K = 262_144;
const DEEPSEEK = { maxOutputTokens: 65_536, ...efforts("none", "low", "high", "max") };
const QIANWEN = { maxOutputTokens: 65_536, ...efforts("low", "medium", "high", "max") };
const K3 = { ...efforts("low", "high", "max"), defaultEffort: "high" };

/** With no provider configured, the first whose key variable is set is used. */
const ENTRIES: readonly Entry[] = [
  {
    id: "openai",
    wire: "responses",
    dialect: "openai",
    baseUrl: "https://api.openai.com/v1",
    baseUrlEnv: "OPENAI_BASE_URL",
    apiKeyEnv: "OPENAI_API_KEY",
    defaultModel: "gpt-5.4-mini",
    priceList: "openai",
    // This model does no reasoning unless it is sent an effort.
    models: [{ id: "gpt-5.4-mini", ...efforts("none", "low", "medium", "high", "xhigh"), defaultEffort: "medium" }],
  },
  {
    id: "anthropic",
    wire: "anthropic",
    baseUrl: "https://api.anthropic.com",
    baseUrlEnv: "ANTHROPIC_BASE_URL",
    apiKeyEnv: "ANTHROPIC_API_KEY",
    defaultModel: "claude-sonnet-5-5",
    priceList: "anthropic",
  },
  {
    id: "google",
    wire: "gemini",
    baseUrl: "https://generativelanguage.googleapis.com",
    baseUrlEnv: "GOOGLE_GEMINI_BASE_URL",
    apiKeyEnv: "GEMINI_API_KEY",
    defaultModel: "gemini-3.8-flash",
    priceList: "google",
  },
  {
    id: "vertex",
    wire: "gemini",
    dialect: "vertex",
    baseUrl: "https://aiplatform.googleapis.com",
    baseUrlEnv: "GOOGLE_VERTEX_BASE_URL",
    apiKeyEnv: "VERTEX_API_KEY",
    defaultModel: "gemini-3.8-flash",
    priceList: "google",
  },
  {
    id: "deepseek",
    wire: "chat",
    dialect: "deepseek",
    baseUrl: "https://api.deepseek.com/v1",
    apiKeyEnv: "DEEPSEEK_API_KEY",
    defaultModel: "deepseek-flash",
    priceList: "deepseek",
    models: [
      { id: "deepseek-flash", ...DEEPSEEK },
      { id: "deepseek-v4-pro", blind: true, ...DEEPSEEK },
    ],
  },
  {
    id: "kimi",
    wire: "chat",
    dialect: "kimi",
    baseUrl: "https://api.kimi.com/coding/v1",
    apiKeyEnv: "KIMI_API_KEY",
    defaultModel: "k3",
    models: [
      { id: "k3", contextWindow: TOKENS_1024K, ...K3 },
      { id: "k3-256k", contextWindow: TOKENS_256K, ...K3 },
      { id: "kimi-for-coding", contextWindow: TOKENS_1024K, ...efforts("low", "high", "max") },
      // This one is K2.7 Code, which always thinks and takes no effort.
      { id: "kimi-for-coding-highspeed", contextWindow: TOKENS_256K, ...efforts() },
    ],
  },
  {
    id: "moonshot",
    wire: "chat",
    dialect: "kimi",
    baseUrl: "https://api.moonshot.cn/v1",
    apiKeyEnv: "MOONSHOT_API_KEY",
    defaultModel: "kimi-k3",
    priceList: "moonshotai",
    models: [{ id: "kimi-k3", ...K3 }],
  },
  {
    id: "xai",
    wire: "responses",
    baseUrl: "https://api.x.ai/v1",
    apiKeyEnv: "XAI_API_KEY",
    defaultModel: "grok-4.5",
    priceList: "x-ai",
  },
  {
    id: "volcengine-agent-plan",
    wire: "responses",
    dialect: "ark",
    baseUrl: "https://ark.cn-beijing.volces.com/api/plan/v3",
    apiKeyEnv: "ARK_API_KEY",
    defaultModel: "glm-latest",
    models: [
      {
        id: "glm-latest",
        contextWindow: TOKENS_1024K,
        maxOutputTokens: 65_536,
        ...efforts("low", "medium", "high"),
        defaultEffort: "high",
      },
    ],
  },
  {
    id: "qianwenai",
    wire: "responses",
    baseUrl: "https://token-plan.cn-beijing.maas.aliyuncs.com/compatible-mode/v1",
    apiKeyEnv: "QIANWENAI_API_KEY",
    defaultModel: "qwen3.8-max",
    models: [
      { id: "qwen3.8-max", contextWindow: 1_000_000, ...QIANWEN, ...efforts("low", "medium", "xhigh") },
      { id: "glm-5.2", wire: "chat", ...QIANWEN },
      { id: "deepseek-v4-pro", wire: "chat", blind: true, ...QIANWEN },
    ],
  },
  {
    id: "openrouter",
    wire: "chat",
    dialect: "openrouter",
    baseUrl: "https://openrouter.ai/api/v1",
    apiKeyEnv: "OPENROUTER_API_KEY",
    priceList: "openrouter",
  },
  { id: "ollama", wire: "chat", baseUrl: "http://127.0.0.1:11434/v1" },
  { id: "llama.cpp", wire: "chat", baseUrl: "http://127.0.0.1:8080/v1" },
  { id: "lmstudio", wire: "chat", baseUrl: "http://127.0.0.1:1234/v1" },
  { id: "vllm", wire: "chat", baseUrl: "http://127.0.0.1:8000/v1" },
  { id: CUSTOM_PROVIDER, wire: "chat", apiKeyEnv: "QI_API_KEY" },
];

export const BUILT_IN_PROVIDERS: readonly Provider[] = ENTRIES.map((entry) => Provider.create(entry));

function efforts(...names: string[]): Pick<Model, "efforts"> {
  return { efforts: { names } };
}
