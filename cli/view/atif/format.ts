// The part of ATIF, the Agent Trajectory Interchange Format of the benchmark runner Harbor, that Qi writes. The format
// refuses unknown fields, so whatever it has no field for goes under `extra`.

export const ATIF_VERSION = "ATIF-v1.7";

export interface Trajectory {
  schema_version: typeof ATIF_VERSION;
  session_id: string;
  trajectory_id: string;
  agent: { name: string; version: string; model_name?: string; tool_definitions: ToolDefinition[] };
  steps: ({ step_id: number } & AtifStep)[];
  final_metrics: FinalMetrics;
  subagent_trajectories?: Trajectory[];
}

export interface ToolDefinition {
  type: "function";
  function: { name: string; description: string; parameters: object };
}

/** A step of ATIF is any turn in the conversation, whereas a Step of Qi is always a model call. */
export interface AtifStep {
  timestamp?: string;
  source: "system" | "user" | "agent";
  message: string;
  observation?: { results: AtifResult[] };
  /** The step was copied from the Session that this one was forked from. */
  is_copied_context?: boolean;
  extra?: object;

  // Only an agent's step may have the rest.
  model_name?: string;
  reasoning_effort?: string;
  reasoning_content?: string;
  tool_calls?: AtifCall[];
  metrics?: Metrics;
  llm_call_count?: number;
}

export interface AtifCall {
  tool_call_id: string;
  function_name: string;
  arguments: object;
  extra?: object;
}

export interface AtifResult {
  source_call_id?: string;
  content?: string;
  subagent_trajectory_ref?: { trajectory_id: string; session_id: string }[];
  extra?: object;
}

export interface Metrics {
  /** It includes the cached tokens. */
  prompt_tokens?: number;
  completion_tokens?: number;
  cached_tokens?: number;
  cost_usd?: number;
}

export interface FinalMetrics {
  total_prompt_tokens: number;
  total_completion_tokens: number;
  total_cached_tokens: number;
  total_cost_usd?: number;
  total_steps: number;
}
