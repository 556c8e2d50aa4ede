// How a catalog of words is written and read.
import type { Language } from "../../client/problem-words/index.ts";

/**
 * A word is the key of a text, which is given in English and in Chinese. In a text, {0} stands for the first value,
 * and {0s} for an "s" unless that value is 1.
 */
export type WordCatalog<Known extends string = string> = Record<Known, readonly [english: string, chinese: string]>;

export function createTranslator<Known extends string>(
  catalog: WordCatalog<Known>,
  language: Language,
): (word: Known, ...values: (string | number)[]) => string {
  return (word, ...values): string => {
    const [english, chinese] = catalog[word];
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
