// All that the front ends say themselves, in English and in Chinese. The words for a service's problem are in
// client/problem-words, and a provider's own error is shown as it comes.

import type { Language } from "../../client/problem-words/index.ts";
import { APPROVAL_WORDS } from "./approvals.ts";
import { AUTOMATION_WORDS } from "./automation.ts";
import { createTranslator } from "./catalog.ts";
import { CHANGE_WORDS } from "./changes.ts";
import { COMMAND_WORDS } from "./commands.ts";
import { COMPOSER_WORDS } from "./composer.ts";
import { HELP_WORDS } from "./help.ts";
import { TIMELINE_WORDS } from "./timeline.ts";

const CATALOG = {
  ...CHANGE_WORDS,
  ...COMPOSER_WORDS,
  ...TIMELINE_WORDS,
  ...APPROVAL_WORDS,
  ...AUTOMATION_WORDS,
  ...COMMAND_WORDS,
  ...HELP_WORDS,
};

export type Word = keyof typeof CATALOG;
export type Phrase = readonly [Word, ...(string | number)[]];
export type Say = (...phrase: Phrase) => string;

export function sayIn(language: Language): Say {
  return createTranslator(CATALOG, language);
}

/** The command line speaks only English. */
export const sayInEnglish: Say = sayIn("en");
