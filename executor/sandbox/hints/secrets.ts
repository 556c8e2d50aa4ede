// Hints about secrets that were kept from a command: a sensitive file, an environment variable, or the user's logins. A
// "mask" here is the placeholder that is mounted over a hidden file (see ../masks.ts).
import { basename, relative } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { readTextOrEmpty, tryLstat } from "../../files/path-info.ts";
import type { PathMask } from "../masks.ts";
import { DENIED, displayPath, type Hint, READ_ONLY, type Symptoms, WITHOUT_SANDBOX_FLAG } from "./hint.ts";

const UNAUTHORIZED =
  /\bE?40[13]\b|unauthori[sz]ed|forbidden|ENEEDAUTH|authentication (failed|required)|requires? auth/i;
const NO_GIT_LOGIN =
  /could not read (Username|Password)|Permission denied \(publickey|Host key verification failed|Authentication failed for|gpg failed to sign/i;
/** Matches messages about an unset variable. The variable's name alone is not enough, since any test may print it. */
const UNSET =
  /unbound|unset|not (set|defined|found|provided|configured|specified)|undefined|missing|required|\bmust\b|\bneeds?\b|empty|KeyError|NotPresent|\bset the\b|\bno \S*[A-Z_]{4}|\benv/i;
const ASSIGNED = /^\s*(?:export\s+)?([A-Z][A-Z\d_]{2,})\s*=/gm;
/** In output of at most this many lines, any mention of a variable is treated as an error about it. */
const SHORT_OUTPUT_LINES = 3;

export function maskHints(symptoms: Symptoms): Hint[] {
  const { outcome, output, failureLines, commandLine, failed, scope } = symptoms;
  const { masks, deniedInHistory } = outcome.layout;
  const errorLines = failureLines.filter(
    (each) => READ_ONLY.test(each) || DENIED.test(each) || /\b(connect|socket)/i.test(each),
  );
  // A command that printed a hidden file got `placeholderText` of ../masks.ts, which ends in "with <flag>".
  const printed = masks.filter(({ flag }) => flag && `${output}\n`.includes(`with ${flag}\n`));
  const suspectText = [...errorLines, failed ? commandLine : ""].join("\n");
  const named = masksNamedIn(suspectText, symptoms).filter(({ stripped }) => !stripped);
  const hints = [...new Set([...printed, ...named])].map(({ target, flag }): Hint => {
    const path = displayPath(target, scope);
    if (flag)
      return { text: `${path} may hold secrets, so it is hidden and cannot be changed`, flag, isIncidental: !failed };
    const isSocket = tryLstat(target)?.isSocket();
    return { text: `${path} is closed to commands`, flag: isSocket ? `--allow-socket ${quote(target)}` : undefined };
  });
  if (deniedInHistory && failureLines.some((each) => /not a git repository/i.test(each))) {
    const text = `git's history is closed to commands, since it holds ${deniedInHistory}, which paths.deny_read denies. git has to run outside the sandbox`;
    hints.push({ text, flag: WITHOUT_SANDBOX_FLAG });
  }
  return hints;
}

/** Suggests a withheld variable as the cause if a failed command line uses it, or an error message names it. */
export function variableHints({ outcome, failureLines, commandLine, failed, scope }: Symptoms): Hint[] {
  if (!failed) return [];
  const used = [...commandLine.matchAll(/\$\{?(\w+)|\bprintenv (\w+)/g)].map(
    ([, expanded, printed]) => expanded ?? printed,
  );
  const errorLines =
    failureLines.length <= SHORT_OUTPUT_LINES ? failureLines : failureLines.filter((each) => UNSET.test(each));
  const mentioned = new Set([...used, ...errorLines.flatMap((each) => each.match(/\w{3,}/g) ?? [])]);
  const isLacking = (name: string): boolean => mentioned.has(name) && !Object.hasOwn(scope.environment, name);
  const variables = (scope.withheld?.variables ?? []).filter(({ name }) => isLacking(name));
  const hints = variables.map(({ name, passable }): Hint => {
    if (passable) return { text: `the variable ${name} is withheld from commands`, flag: `--pass-env ${name}` };
    return { text: `the variable ${name} holds a model provider's key, and no command gets one` };
  });
  for (const { target, flag, stripped } of outcome.layout.masks) {
    if (!flag || stripped) continue;
    const assigned = [...readTextOrEmpty(target).matchAll(ASSIGNED)].map(([, each = ""]) => each);
    const name = assigned.find(isLacking);
    if (name) {
      hints.push({
        text: `${name} is set in ${displayPath(target, scope)}, which may hold secrets and is hidden`,
        flag,
      });
    }
  }
  return hints;
}

/** Explains an authentication error from a registry or git remote whose credentials the sandbox hides. */
export function loginHints({ outcome, failureLines, commandLine, output, failed, scope }: Symptoms): Hint[] {
  if (failureLines.some((each) => NO_GIT_LOGIN.test(each))) {
    const text = "the user's keys and logins are out of reach. This has to run outside the sandbox";
    return [{ text, flag: WITHOUT_SANDBOX_FLAG }];
  }
  if (!failed || !failureLines.some((each) => UNAUTHORIZED.test(each))) return [];
  const { masks, view } = outcome.layout;
  const words = new Set(`${commandLine}\n${output}`.toLowerCase().match(/\w+/g));
  // A file with its credentials stripped is either a toolchain's settings file or else the repository's git config.
  const isInUse = ({ target }: PathMask): boolean => {
    const { name = "git", programs = [] } = view?.settings.get(target) ?? {};
    return [name.toLowerCase(), ...programs].some((word) => words.has(word));
  };
  return masks
    .filter((mask) => mask.stripped && isInUse(mask))
    .map(({ target, flag }) => ({
      text: `the credentials in ${displayPath(target, scope)} are withheld from commands`,
      flag,
    }));
}

/**
 * Returns the masks whose paths appear in a text. A path must be a whole word, so `.env` does not match inside a longer
 * path or in a property such as `meta.env`.
 */
export function masksNamedIn(text: string, { outcome, scope }: Symptoms): PathMask[] {
  const { HOME = "/" } = scope.environment;
  return outcome.layout.masks.filter(({ target, flag, locked }) => {
    if (!(flag || locked) || !text.includes(basename(target))) return false;
    const names = [target, displayPath(target, scope)];
    if (isWithin(HOME, target)) names.push(`~/${relative(HOME, target)}`);
    const words = text.split(/[\s'"‘’`:;|&<>()=,]+/).map((word) => word.replace(/^\.\//, ""));
    return words.some((word) => names.some((name) => isWithin(name, word)));
  });
}
