// Finds tokens in vendor-specific formats, using secretlint's rules.
import { rules } from "@secretlint/secretlint-rule-preset-recommend";
import { keepWorthMasking, listPrivateKeyLines } from "../../proto/domain/credentials.ts";

/**
 * These rules are disabled. Some flag any URL with a password, as in documentation, and one lets a comment turn the
 * others off. Private keys are found by `listPrivateKeyLines` instead.
 */
const DISABLED_RULES = /-(basicauth|database-connection-string|filter-comments|privatekey)$/;
/** The preset has no rule for Google's API keys. */
const GOOGLE_KEY = /\bAIza[\w-]{35}(?![\w-])/g;

type Scan = (source: { content: string; filePath: string; ext: string }) => void;

let reported: string[] = [];
let scans: Scan[] | undefined;

export function vendorTokensIn(text: string): string[] {
  scans ??= rules.filter(({ meta }) => !DISABLED_RULES.test(meta.id)).map(makeScan);
  reported = [];
  for (const scan of scans) scan({ content: text, filePath: "output", ext: "" });
  const tokens = reported.splice(0).filter((token) => text.includes(token));
  // A webhook URL is itself a secret, so it bypasses `keepWorthMasking`.
  const webhooks = tokens.filter((token) => token.startsWith("https://"));
  return [
    ...keepWorthMasking([...tokens, ...(text.match(GOOGLE_KEY) ?? [])]),
    ...listPrivateKeyLines(text),
    ...webhooks,
  ];
}

/**
 * Runs a rule without secretlint's engine. The fake translator returns the values that the rule would put into its
 * message, which include the token.
 */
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
