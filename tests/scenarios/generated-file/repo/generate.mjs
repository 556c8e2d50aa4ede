import { readFileSync, writeFileSync } from "node:fs";

const names = JSON.parse(readFileSync("statuses.json", "utf8"));
const lines = names.map((name) => `export const ${name.toUpperCase()} = "${name}";\n`);
writeFileSync("statuses.mjs", `// Made by generate.mjs from statuses.json. Do not edit.\n${lines.join("")}`);
