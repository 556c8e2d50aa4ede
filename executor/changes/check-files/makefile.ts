// Reads as much of a Makefile as it takes to guess what a target runs.

export const MAKEFILES: readonly string[] = ["GNUmakefile", "makefile", "Makefile"];

const RULE = /^([^\s:=#][^:=#\n]*):(?![:=]=?)([^;\n]*);?(.*(?:\n(?:\t.*|[ \t]*(?=\n)|#.*))*)/gm;
const ASSIGNMENT = /^(\w+)\s*[:?]*=\s*(.*)/gm;
const SOURCE_WORD = /^(\S+\.(c|cc|cpp|cxx|h|hpp|o|s|S)|-l[\w+-]+|\\)$/;
/** Variables may refer to others this many levels deep. */
const EXPANSION_ROUNDS = 3;

/** Returns the recipes of the targets in `args` and of their prerequisites, and the files that the Makefile includes. */
export function listRecipes(makefile: string, args: readonly string[]): { recipes: string[]; included: string[] } {
  let text = makefile.replaceAll("\r\n", "\n").replaceAll("\\\n", " ");
  const variables = new Map([["MAKE", "make"]]);
  for (const [, name = "", value = ""] of text.matchAll(ASSIGNMENT))
    if (!value.includes(`(${name})`)) variables.set(name, value);
  for (let round = 0; round < EXPANSION_ROUNDS; round += 1)
    text = text.replace(/\$[({](\w+)[)}]/g, (reference, name: string) => variables.get(name) ?? reference);

  const rules = [...text.matchAll(RULE)].map(([, targets = "", needs = "", recipe = ""]) => ({
    targets: splitWords(targets),
    needs: splitWords(needs),
    recipe: recipe.replace(/^\s*[@+-]*/gm, "").replaceAll("$$", "$"),
  }));
  const asked = args.filter((word) => rules.some(({ targets }) => targets.includes(word)));
  const defaultTarget = rules.flatMap(({ targets }) => targets).find((target) => !target.startsWith("."));
  // The set grows during the iteration, so the prerequisites' own prerequisites are followed too.
  const wanted = new Set(asked.length > 0 ? asked : [defaultTarget]);
  const recipes: string[] = [];
  for (const target of wanted) {
    for (const { needs, recipe } of rules.filter(({ targets }) => targets.some((each) => each === target))) {
      recipes.push(recipe);
      for (const need of needs) wanted.add(need);
    }
  }
  const included = [...text.matchAll(/^[s-]?include\s+(.+)/gm)].flatMap(([, files = ""]) => splitWords(files));
  return { recipes, included };
}

/** Whether a change to a Makefile only adds product source files or libraries to its lists. */
export function onlyAddsSources(before: string, after: string, isTest: (path: string) => boolean): boolean {
  const kept = splitWords(before);
  let count = 0;
  for (const word of splitWords(after)) {
    if (word === kept[count]) count += 1;
    else if (!SOURCE_WORD.test(word) || isTest(word)) return false;
  }
  return count === kept.length;
}

function splitWords(text: string): string[] {
  return text.match(/\S+/g) ?? [];
}
