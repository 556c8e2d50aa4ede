import type { Provider } from "../proto/gen/qi/v1/gateway.ts";

/** With no provider configured, the first whose key variable is set is used. */
export const CATALOG: readonly Partial<Provider>[] = [
  {
    id: "openai",
    wire: "chat",
    baseUrl: "https://api.openai.com/v1",
    apiKeyEnv: "OPENAI_API_KEY",
    defaultModel: "gpt-5.4-mini",
  },
  {
    id: "deepseek",
    wire: "chat",
    baseUrl: "https://api.deepseek.com/v1",
    apiKeyEnv: "DEEPSEEK_API_KEY",
    defaultModel: "deepseek-v4-flash",
  },
  {
    id: "kimi",
    wire: "chat",
    baseUrl: "https://api.kimi.com/coding/v1",
    apiKeyEnv: "KIMI_API_KEY",
    defaultModel: "k3",
  },
  {
    id: "moonshot",
    wire: "chat",
    baseUrl: "https://api.moonshot.cn/v1",
    apiKeyEnv: "MOONSHOT_API_KEY",
    defaultModel: "moonshot-v1-128k",
  },
  { id: "xai", wire: "chat", baseUrl: "https://api.x.ai/v1", apiKeyEnv: "XAI_API_KEY", defaultModel: "grok-4.5" },
  { id: "openrouter", wire: "chat", baseUrl: "https://openrouter.ai/api/v1", apiKeyEnv: "OPENROUTER_API_KEY" },
  { id: "ollama", wire: "chat", baseUrl: "http://127.0.0.1:11434/v1" },
  { id: "llama.cpp", wire: "chat", baseUrl: "http://127.0.0.1:8080/v1" },
];
