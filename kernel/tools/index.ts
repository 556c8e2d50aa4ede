import { ask } from "./ask.ts";
import { attempts } from "./best-of.ts";
import { codeact } from "./codeact.ts";
import { compact } from "./compact.ts";
import { delegate } from "./delegate.ts";
import { inspect } from "./inspect.ts";
import { plan } from "./plan.ts";
import { recall } from "./recall.ts";
import { remember } from "./remember.ts";
import { todo } from "./todo.ts";
import type { Tool } from "./tool.ts";

export const TOOLS: readonly Tool[] = [
  ask,
  todo,
  plan,
  recall,
  remember,
  inspect,
  compact,
  delegate,
  attempts,
  codeact,
];
