// The rules of memory: what may be kept, who has to confirm it, and what a Run is told.

import { refusal } from "../../proto/domain/problems/index.ts";
import { holdsMask, maskText } from "../../proto/domain/secrets.ts";
import type { MemoryChange } from "../../proto/gen/qi/v1/kernel.ts";
import { type Fingerprint, Memory, type MemoryScope } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { tokensOf } from "../core/tokens.ts";
import { hasMemoryLog, MAX_MEMORIES, type MemoryLog, type MemoryOwner, withMemoryLog } from "./memory-log.ts";

const SCOPES = ["user", "project", "session"] as const;
export const MAX_MEMORY_CHARS = 2000;
const MAX_PINNED = 8;
/** The most that one Run is told, beside the pinned memories. */
const PER_RUN = { count: 12, tokens: 1000 };
const SECRET_SHAPES = [
  /-----BEGIN [A-Z ]*PRIVATE KEY/,
  /\b(?:sk|rk|pk|xai|glpat|xox[a-z])[-_](?=[\w-]*\d)[\w-]{16,}|\b(?:gh[a-z]|github_pat|hf|npm)_\w{20,}|\bAIza[\w-]{30,}|\bA[KS]IA[A-Z\d]{16}\b/,
  /\beyJ[\w-]{8,}\.eyJ[\w-]{8,}|:\/\/[^/\s:@]*:[^/\s@$<{]+@|\bBearer\s+(?=\S*\d)[\w.~+/-]{16,}/,
  /\bBasic\s+[A-Za-z\d+/]{12,}={0,2}(?<=[\d=][A-Za-z\d+/=]*)/,
  // This matches a secret's name followed by a value that is not plain words, a path or another identifier.
  /(?<![a-z])(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token|(?:api[ -]?|(?<=_))key|密码|密钥)(?:_\w+)?["']?(?:\s*[:=：是为]|(?: \S+){0,3}? is\b)\s*["']?(?![$<{~./`])(?!\S*(?:\.[a-z]{2,4}\b|\w-[a-z]{3,}\b(?!-)))(?=\S*(?:\d|\w[!@#%^&*]))[!-~]{7,}/i,
];

export async function listMemories(owner: MemoryOwner): Promise<Memory[]> {
  return (await scoreMemories(owner, "")).map(({ memory }) => memory);
}

/** A change that the user makes needs no further confirmation. */
export async function changeMemory(
  owner: MemoryOwner,
  { verb, id: given, text, scope, secrets }: MemoryChange,
): Promise<Memory> {
  if (verb === "add") return keepMemory(owner, { scope, text, status: "accepted" }, secrets, true);
  const id = given.trim().toLowerCase();
  const ownScope = SCOPES.find((each) => each[0] === id[0]);
  const missing = refusal(ownScope === "session" ? "noSuchSessionMemory" : "noSuchMemory", { id: given });
  if (!ownScope || !hasMemoryLog(owner, ownScope)) throw missing;
  const found = await withMemoryLog(owner, ownScope, (log) => {
    const memory = log.memories.find((each) => each.id === id);
    if (!memory) throw missing;
    if (!isCurrent(memory) && verb !== "forget") throw refusal("memoryWithdrawn", { id, status: memory.status });
    if (verb === "promote") return memory;
    const changed = reviseMemory(log, memory, verb, verb === "correct" ? checkText(text, secrets) : "");
    log.record(...changed);
    return changed.at(-1) ?? memory;
  });
  return verb === "promote" ? promoteMemory(owner, found, secrets) : found;
}

/** Moves a Session's memory to its project, or a project's to the user. */
async function promoteMemory(owner: MemoryOwner, memory: Memory, secrets: readonly Fingerprint[]): Promise<Memory> {
  if (memory.scope === "user") throw refusal("memoryAlreadyEverywhere", { id: memory.id });
  const scope = memory.scope === "session" ? "project" : "user";
  const wider = { ...memory, scope, status: "accepted", pinned: false, follows: memory.id } as const;
  const promoted = await keepMemory(owner, wider, secrets, true);
  await withMemoryLog(owner, memory.scope, (log) => log.record({ ...memory, status: "corrected", pinned: false }));
  return promoted;
}

function reviseMemory({ memories }: MemoryLog, memory: Memory, verb: MemoryChange["verb"], text: string): Memory[] {
  const { id, scope, pinned } = memory;
  switch (verb) {
    case "accept":
      return [{ ...memory, status: "accepted" }];
    case "forget":
      return [{ ...memory, status: "forgotten", pinned: false }];
    case "correct":
      return [
        { ...memory, status: "corrected", pinned: false },
        Memory.create({ id: nextId(scope, memories), scope, text, status: "accepted", pinned, follows: id }),
      ];
    case "pin":
      if (!pinned && memories.filter((each) => each.pinned).length >= MAX_PINNED)
        throw refusal("tooManyPinned", { most: MAX_PINNED, scope });
      return [{ ...memory, status: "accepted", pinned: true }];
    case "unpin":
      return [{ ...memory, pinned: false }];
    default:
      throw new Refusal("Say what to do with the memory.");
  }
}

/** Adding a duplicate does nothing, and only the user can restore a memory that they have removed. */
export function keepMemory(
  owner: MemoryOwner,
  wanted: Partial<Memory> & Pick<Memory, "scope" | "text">,
  secrets: readonly Fingerprint[],
  byUser: boolean,
): Promise<Memory> {
  const text = checkText(wanted.text, secrets);
  if (wanted.quote) checkText(wanted.quote, secrets);
  return withMemoryLog(owner, wanted.scope, ({ memories, record }) => {
    const same = memories.findLast((each) => each.text.toLowerCase() === text.toLowerCase());
    if (same && (!byUser || same.status === "accepted")) return same;
    if (memories.filter(isCurrent).length >= MAX_MEMORIES)
      throw refusal("tooManyMemories", { most: MAX_MEMORIES, scope: wanted.scope });
    const id = same && isCurrent(same) ? same.id : nextId(wanted.scope, memories);
    const memory = Memory.create({ ...wanted, id, text });
    record(memory);
    return memory;
  });
}

/** Chooses what a Run is told: the pinned memories, the best matches, the newest, and what no longer holds. */
export async function chooseMemories(
  owner: MemoryOwner,
  prompt: string,
  told: ReadonlyMap<string, Memory>,
): Promise<Memory[]> {
  const all = await scoreMemories(owner, prompt);
  const wasTold = ({ id }: Memory): boolean => told.get(id)?.status === "accepted";
  const ranked = all
    .filter(({ memory }) => memory.status === "accepted")
    .reverse()
    .sort((a, b) => Number(b.memory.pinned) - Number(a.memory.pinned) || b.score - a.score);
  let count = 0;
  let tokens = 0;
  const chosen = ranked.filter(({ memory: { pinned, text } }) => {
    if (pinned) return true;
    count += 1;
    tokens += tokensOf(text);
    return count <= PER_RUN.count && (count === 1 || tokens <= PER_RUN.tokens);
  });
  const withdrawn = all.filter(({ memory }) => wasTold(memory) && !isCurrent(memory));
  return [...withdrawn, ...chosen.filter(({ memory }) => !wasTold(memory))].map(({ memory }) => memory);
}

export async function findMatchingMemories(owner: MemoryOwner, query: string, count: number): Promise<Memory[]> {
  const matches = (await scoreMemories(owner, query)).filter(
    ({ memory, score }) => score > 0 && memory.status === "accepted",
  );
  return matches
    .sort((a, b) => b.score - a.score)
    .slice(0, count)
    .map(({ memory }) => memory);
}

async function scoreMemories(owner: MemoryOwner, query: string): Promise<{ memory: Memory; score: number }[]> {
  const logs = SCOPES.filter((scope) => hasMemoryLog(owner, scope)).map((scope) =>
    withMemoryLog(owner, scope, ({ memories, scores }) => {
      const matched = scores(query);
      return memories.map((memory) => ({ memory, score: matched.get(memory.id) ?? 0 }));
    }),
  );
  return (await Promise.all(logs)).flat();
}

export function isCurrent({ status }: Memory): boolean {
  return status === "accepted" || status === "proposed";
}

function nextId(scope: MemoryScope, memories: readonly Memory[]): string {
  return `${scope[0]}${memories.length + 1}`;
}

function checkText(given: string, secrets: readonly Fingerprint[]): string {
  const text = given.trim().replace(/\s+/g, " ");
  if (!text) throw refusal("emptyMemory");
  if (text.length > MAX_MEMORY_CHARS) throw refusal("memoryTooLong", { most: MAX_MEMORY_CHARS });
  if (holdsMask(text) || maskText(text, secrets).count > 0 || SECRET_SHAPES.some((shape) => shape.test(text)))
    throw refusal("memoryHoldsSecret");
  return text;
}
