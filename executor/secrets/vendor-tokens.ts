// Finds the tokens that have a vendor's own shape, with secretlint's rules.
import { rules } from "@secretlint/secretlint-rule-preset-recommend";
import { keepWorthMasking, listPrivateKeyLines } from "../../proto/domain/credentials.ts";

/**
 * These rules are left out, because they take any URL with a password for a secret, as in documentation, or let a
 * comment turn the others off.
 */
const LEFT_OUT = /-(basicauth|database-connection-string|filter-comments|privatekey)$/;
/** The preset has no rule for Google's API keys. */
const GOOGLE_KEY = /\bAIza[\w-]{35}(?![\w-])/g;

type Scan = (source: { content: string; filePath: string; ext: string }) => void;

let reported: string[] = [];
let scans: Scan[] | undefined;

export function vendorTokensIn(text: string): string[] {
  scans ??= rules.filter(({ meta }) => !LEFT_OUT.test(meta.id)).map(makeScan);
  reported = [];
  for (const scan of scans) scan({ content: text, filePath: "output", ext: "" });
  const tokens = reported.splice(0).filter((token) => text.includes(token));
  // A webhook's address is a secret whole, although it is a URL.
  const webhooks = tokens.filter((token) => token.startsWith("https://"));
  return [
    ...keepWorthMasking([...tokens, ...(text.match(GOOGLE_KEY) ?? []), ...listPrivateKeyLines(text)]),
    ...webhooks,
  ];
}

/** A rule is called without secretlint's engine, and the token is taken from the words that it would report. */
function makeScan(rule: (typeof rules)[number]): Scan {
  const context = {
    sharedOptions: {},
    createTranslator:
      () =>
      (id: string, words: object): string[] =>
        id === "AWSAccountID" ? [] : Object.values(words),
    report: ({ message }: { message: string[] }): void => void reported.push(...message),
  };
  const handlers = rule.create(context as never, { enableIDScanRule: true });
  return (source): void => void handlers.file?.(source as never);
}
