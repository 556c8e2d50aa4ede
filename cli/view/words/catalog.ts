// The format of the UI message catalogs, and how a message is translated and filled in.
import type { Language } from "../../client/problem-words/index.ts";

/**
 * Maps a message key (a "word") to its English and Chinese templates. In a template, {0} stands for the first value,
 * and {0s} for a plural "s" unless that value is 1.
 */
export type WordCatalog<Key extends string = string> = Record<Key, readonly [english: string, chinese: string]>;

export function createTranslator<Key extends string>(
  catalog: WordCatalog<Key>,
  language: Language,
): (key: Key, ...values: (string | number)[]) => string {
  return (key, ...values): string => {
    const [english, chinese] = catalog[key];
    return fillPhrase(language === "zh" ? chinese : english, values);
  };
}

export function fillPhrase(text: string, values: readonly (string | number)[]): string {
  return text.replace(/\{(\d)(s?)\}/g, (_, index: string, plural: string) => {
    const value = values[Number(index)];
    if (!plural) return String(value);
    return value === 1 ? "" : "s";
  });
}
