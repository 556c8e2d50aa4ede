// Finds the regions of Maven's, Gradle's and CMake's build files that decide what is tested or linted. Dependencies and
// the product's own sources lie outside them.
import type { Region } from "./regions.ts";

const POM_PARTS = /<(plugin|skipTests|skipITs|test|testSourceDirectory|argLine|maven\.test\.[\w.]+)>.*?<\/\1>/gs;
const CHECKING_PLUGIN = /surefire|failsafe|checkstyle|spotbugs|pmd|jacoco/;
const GRADLE_TOKEN = /\/\/.*|\/\*[\s\S]*?\*\/|"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}()\n]/g;
const GRADLE_CHECK = /\b(test|Test|testing|check|checkstyle|detekt|ktlint|spotless)\b/;
const CMAKE_TOKEN = /#.*|"(?:[^"\\]|\\[\s\S])*"|\w+[ \t]*\(|[()]/g;
const CMAKE_FLOW = /^(if|elseif|else|endif|foreach|endforeach|while|endwhile|(end)?(function|macro)|project)$/;

export function findPomRegions(text: string): Region[] {
  return [...text.matchAll(POM_PARTS)].flatMap(({ 0: part, 1: element = "", index: from }) => {
    const key = element === "plugin" ? (/<artifactId>(.*?)</.exec(part)?.[1] ?? "") : element;
    return element !== "plugin" || CHECKING_PLUGIN.test(key) ? { key, from, to: from + part.length, blank: "" } : [];
  });
}

/** Finds the top-level statements whose first line mentions tests, such as `test { … }` or `tasks.withType<Test> { … }`. */
export function findGradleRegions(text: string): Region[] {
  const regions: Region[] = [];
  let from = 0;
  let depth = 0;
  for (const { 0: token, index } of `${text}\n`.matchAll(GRADLE_TOKEN)) {
    if (token === "{" || token === "(") depth += 1;
    if (token === "}" || token === ")") depth -= 1;
    if (token !== "\n" || depth > 0) continue;
    const key = /^[^{=\n]*/.exec(text.slice(from, index))?.[0].trim() ?? "";
    if (GRADLE_CHECK.test(key) && !/^(\/[/*]|import\b)/.test(key))
      regions.push({ key, from, to: index, blank: "", atEnd: text.slice(from, index) });
    from = index + 1;
  }
  return regions;
}

/** Finds the commands that mention tests, or NDEBUG, which turns assertions off. */
export function findCmakeRegions(text: string): Region[] {
  const regions: Region[] = [];
  let from = 0;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(CMAKE_TOKEN)) {
    if (token.endsWith("(") && !/^["#]/.test(token)) {
      if (depth === 0) from = index;
      depth += 1;
    }
    if (token !== ")") continue;
    depth -= 1;
    if (depth > 0) continue;
    const command = text.slice(from, index + 1);
    const [, name = "", subject = ""] = /^(\w+)\s*\(\s*(?:NAME\s+)?([^\s)]*)/.exec(command) ?? [];
    const isAboutTests = /(?<![a-z])g?test|NDEBUG/i.test(command) && !CMAKE_FLOW.test(name.toLowerCase());
    if (isAboutTests) regions.push({ key: `${name} ${subject}`, from, to: index + 1, blank: "", atEnd: command });
  }
  return regions;
}
