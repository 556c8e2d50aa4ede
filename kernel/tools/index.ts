import { ask } from "./ask.ts";
import { compact } from "./compact.ts";
import { inspect } from "./inspect.ts";
import { recall } from "./recall.ts";
import { remember } from "./remember.ts";
import { todo } from "./todo.ts";
import type { Tool } from "./tool.ts";

export const TOOLS: readonly Tool[] = [ask, todo, recall, remember, inspect, compact];
