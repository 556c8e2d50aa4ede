// Maps the reasoning effort that the user asks for to one that the model accepts, because providers refuse any other.
import type { Model, ProviderWire } from "../../proto/gen/qi/v1/gateway.ts";

/** The efforts with which a model thinks, from the least to the most. */
const LEVELS = ["minimal", "low", "medium", "high", "xhigh", "max"];
/** The wires that take a budget of tokens for thinking have a budget for each of these. */
const BUDGET_LEVELS = ["minimal", "low", "medium", "high", "max"];
/** On OpenAI's wires each vendor switches thinking off in a way of its own. Qi knows the way for these vendors. */
const DIALECTS_WITH_SWITCH = ["deepseek", "kimi", "openrouter"];

/** Returns the efforts that Qi can ask of the model on this wire, or undefined if they are not known. */
export function listEfforts(model: Model, wire: ProviderWire, dialect: string): string[] | undefined {
  if (!model.efforts) return undefined;
  const { names } = model.efforts;
  const takesBudget = model.takesThinkingBudget && (wire === "anthropic" || wire === "gemini");
  const levels = names.length === 0 && takesBudget ? BUDGET_LEVELS : LEVELS.filter((level) => names.includes(level));
  const knowsSwitch = wire === "anthropic" || wire === "gemini" || DIALECTS_WITH_SWITCH.includes(dialect);
  // A Claude that takes a budget thinks only when it is asked to.
  const thinksOnRequest = takesBudget && wire === "anthropic";
  const canStop = names.includes("none") || (model.hasThinkingSwitch && knowsSwitch) || thinksOnRequest;
  return canStop ? ["none", ...levels] : levels;
}

/**
 * Returns the offered effort that is nearest to the wanted one, and the higher of two that are as near. It returns an
 * empty text, for the provider's default, if the model has no level to choose.
 */
export function findNearestEffort(wanted: string, offered: readonly string[] | undefined): string {
  if (!wanted || !offered || offered.includes(wanted)) return wanted;
  const distanceTo = (level: string): number => Math.abs(LEVELS.indexOf(level) - LEVELS.indexOf(wanted));
  const highestFirst = LEVELS.filter((level) => offered.includes(level)).reverse();
  return highestFirst.sort((a, b) => distanceTo(a) - distanceTo(b))[0] ?? "";
}
