// Hints about what was withheld from a command: a sensitive file, a variable, or the user's logins.
import { basename, relative } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { readTextOrEmpty, tryLstat } from "../../files/path-info.ts";
import type { PathMask } from "../masks.ts";
import { DENIED, type Hint, READ_ONLY, type Symptoms, shownPath, WITHOUT_SANDBOX_FLAG } from "./hint.ts";

const UNAUTHORIZED =
  /\bE?40[13]\b|unauthori[sz]ed|forbidden|ENEEDAUTH|authentication (failed|required)|requires? auth/i;
const NO_GIT_LOGIN =
  /could not read (Username|Password)|Permission denied \(publickey|Host key verification failed|Authentication failed for|gpg failed to sign/i;
/** How programs say that a variable is not there. A name alone may be any line of a test's output. */
const UNSET =
  /unbound|unset|not (set|defined|found|provided|configured|specified)|undefined|missing|required|\bmust\b|\bneeds?\b|empty|KeyError|NotPresent|\bset the\b|\bno \S*[A-Z_]{4}|\benv/i;
const ASSIGNED = /^\s*(?:export\s+)?([A-Z][A-Z\d_]{2,})\s*=/gm;
/** In an output of so few lines, any line that names a variable is taken for a complaint. */
const SHORT_OUTPUT_LINES = 3;

export function maskHints(symptoms: Symptoms): Hint[] {
  const { outcome, output, lines, line, failed, scope } = symptoms;
  const { masks, deniedInHistory } = outcome.layout;
  const complaints = lines.filter(
    (each) => READ_ONLY.test(each) || DENIED.test(each) || /\b(connect|socket)/i.test(each),
  );
  // A placeholder's text ends with its flag, so the output shows when a command has printed one.
  const printed = masks.filter(({ flag }) => flag && `${output}\n`.includes(`with ${flag}\n`));
  const suspectText = [...complaints, failed ? line : ""].join("\n");
  const named = masksNamedIn(suspectText, symptoms).filter(({ stripped }) => !stripped);
  const hints = [...new Set([...printed, ...named])].map(({ target, flag }): Hint => {
    const path = shownPath(target, scope);
    if (flag) return { text: `${path} may hold secrets, so it is hidden and cannot be changed`, flag };
    const isSocket = tryLstat(target)?.isSocket();
    return { text: `${path} is closed to commands`, flag: isSocket ? `--allow-socket ${quote(target)}` : undefined };
  });
  if (deniedInHistory && lines.some((each) => /not a git repository/i.test(each))) {
    const text = `git's history is closed to commands, since it holds ${deniedInHistory}, which paths.deny_read denies. git has to run outside the sandbox`;
    hints.push({ text, flag: WITHOUT_SANDBOX_FLAG });
  }
  return hints;
}

/** A variable is the likely cause if a failed command uses it, or complains of it. */
export function variableHints({ outcome, lines, line, failed, scope }: Symptoms): Hint[] {
  if (!failed) return [];
  const used = [...line.matchAll(/\$\{?(\w+)|\bprintenv (\w+)/g)].map(([, expanded, printed]) => expanded ?? printed);
  const complaints = lines.length <= SHORT_OUTPUT_LINES ? lines : lines.filter((each) => UNSET.test(each));
  const mentioned = new Set([...used, ...complaints.flatMap((each) => each.match(/\w{3,}/g) ?? [])]);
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
      hints.push({ text: `${name} is set in ${shownPath(target, scope)}, which may hold secrets and is hidden`, flag });
    }
  }
  return hints;
}

/** A registry or a remote has turned a command away, and the user's login to it was withheld. */
export function loginHints({ outcome, lines, line, output, failed, scope }: Symptoms): Hint[] {
  if (lines.some((each) => NO_GIT_LOGIN.test(each))) {
    const text = "the user's keys and logins are out of reach. This has to run outside the sandbox";
    return [{ text, flag: WITHOUT_SANDBOX_FLAG }];
  }
  if (!failed || !lines.some((each) => UNAUTHORIZED.test(each))) return [];
  const { masks, view } = outcome.layout;
  const words = new Set(`${line}\n${output}`.toLowerCase().match(/\w+/g));
  // The only stripped file that is no toolchain's is a repository's own config.
  const isInUse = ({ target }: PathMask): boolean => {
    const { name = "git", programs = [] } = view?.settings.get(target) ?? {};
    return [name.toLowerCase(), ...programs].some((word) => words.has(word));
  };
  return masks
    .filter((mask) => mask.stripped && isInUse(mask))
    .map(({ target, flag }) => ({
      text: `the credentials in ${shownPath(target, scope)} are withheld from commands`,
      flag,
    }));
}

/**
 * Returns the masks whose paths a text names. A path counts only as a word of its own, and not inside a longer path or
 * as a property such as `meta.env`.
 */
export function masksNamedIn(text: string, { outcome, scope }: Symptoms): PathMask[] {
  const { HOME = "/" } = scope.environment;
  return outcome.layout.masks.filter(({ target, flag, locked }) => {
    if (!(flag || locked) || !text.includes(basename(target))) return false;
    const names = [target, shownPath(target, scope)];
    if (isWithin(HOME, target)) names.push(`~/${relative(HOME, target)}`);
    const words = text.split(/[\s'"‘’`:;|&<>()=,]+/).map((word) => word.replace(/^\.\//, ""));
    return words.some((word) => names.some((name) => isWithin(name, word)));
  });
}
