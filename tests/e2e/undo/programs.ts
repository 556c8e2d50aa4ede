// Random work on a workspace, by a Run and by the user. The user's part is also done to a twin that no Run touches.
import { chmodSync, existsSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { Files, Workspace } from "../../support/home.ts";
import { type Call, call, edit, read, write } from "../../support/model.ts";
import { random } from "../../support/random.ts";
import { numberedLines } from "./support.ts";

/** The Run does anything below `run/`. The names are few, so that operations meet. git ignores the last two. */
const NAMES = ["a", "b", "c", "cache", "node_modules"];
/** The Run edits the first lines of these, and the user the last. */
const SHARED = ["one.txt", "both/two.txt"];
const USERS = ["mine", "both/mine", "both/mine.tmp"];

export const FILES: Files = {
  ".gitignore": "cache\n*.tmp\n",
  "run/a": "first\n",
  "run/b/a": "second\n",
  "run/b/b/c": "third\n",
  "run/b/cache": "",
  "run/cache/a": "fourth\n",
  "run/node_modules/b/a": "fifth\n",
  "run/node_modules/c": "sixth\n",
  mine: "the user's\n",
  ...Object.fromEntries(SHARED.map((name) => [name, numberedLines(12)])),
};
export const LINKS = "ln run/b/a run/cache/b; ln -s b run/c; mkdir run/b/c";
const OTHER_PATHS = ["run/b", "run/b/b", "run/b/c", "run/c", "run/cache", "run/cache/b", "run/node_modules"];

export class Programs {
  readonly below: (bound: number) => number;
  /** All that has been drawn, for the message of a failure. */
  readonly transcript: string[] = [];
  readonly #workspace: Workspace;
  readonly #twin: Workspace;
  readonly #paths = [...Object.keys(FILES).filter((name) => name.startsWith("run/")), ...OTHER_PATHS];
  #count = 0;

  constructor(seed: number, workspace: Workspace, twin: Workspace) {
    this.below = random(seed);
    this.#workspace = workspace;
    this.#twin = twin;
  }

  /** Shell commands, of which many fail. */
  commands(count: number) {
    const script = Array.from({ length: count }, () => (this.below(6) ? this.#command() : this.#sharedCommand()));
    this.transcript.push(...script);
    return script.join("\n");
  }

  fileToolCalls() {
    const path = this.#path();
    const shared = this.#pick(SHARED);
    const calls = this.#pick<Call[]>([
      [read(path), write(path, this.#text())],
      [call("move", { from: path, to: this.#path() })],
      [read(path), call("remove", { path })],
      [read(shared), edit(shared, "line 2.", `line 2.${this.#text()}`)],
    ]);
    this.transcript.push(JSON.stringify(calls));
    return calls;
  }

  /** The user changes a file that the Run never touches. */
  editOwnFile() {
    const name = this.#pick(USERS);
    const text = this.#text();
    const removes = this.below(4) === 0;
    this.transcript.push(`# the user ${removes ? "removes" : "writes"} ${name}`);
    for (const each of [this.#workspace, this.#twin]) {
      if (removes) rmSync(each.at(name), { force: true });
      else each.write(name, text);
    }
  }

  /** The user changes a file that the Run changes too, if that is still there. */
  editSharedFile() {
    const name = this.#pick(SHARED);
    const how = this.#pick(["in place", "by a rename", "by its mode"]);
    const text = this.#text();
    if (!existsSync(this.#workspace.at(name))) return;
    this.transcript.push(`# the user changes ${name} ${how}`);
    for (const each of [this.#workspace, this.#twin]) {
      const edited = each.read(name)?.replace("line 11.", `line 11.${text}`) ?? "";
      if (how === "in place") each.write(name, edited);
      if (how === "by a rename") {
        each.write("saved", edited);
        renameSync(each.at("saved"), each.at(name));
      }
      // The Run never gives a file this mode, so it is known for the user's.
      if (how !== "in place") chmodSync(each.at(name), 0o664);
    }
  }

  #command() {
    const path = this.#path();
    const other = this.#path();
    const text = this.#text();
    return this.#pick([
      `echo ${text} > ${path}`,
      `echo ${text} >> ${path}`,
      `printf ${text} 1<> ${path}`,
      `truncate -s ${this.below(9)} ${path}`,
      `cp -p ${path} ${other}`,
      `mv -f ${path} ${other}`,
      `mv -fT ${path} ${other}`,
      `ln -f ${path} ${other}`,
      `ln -sfn ${this.#pick(NAMES)} ${path}`,
      `ln -sfn "$PWD/${other}" ${path}`,
      `chmod ${this.#pick(["700", "755", "555", "600", "444", "0"])} ${path}`,
      `{ mv -f ${other} ${path}; echo ${text} >> /dev/fd/3; } 3< ${path}`,
      `{ mv -f ${path} ${other}; echo ${text}; } >> ${path}`,
      `cp -a ${path} ${other}`,
      `touch ${path}`,
      `mkdir -p ${path}`,
      `rm -f ${path}`,
      `rm -rf ${path}`,
      `rmdir ${path}`,
    ]);
  }

  #sharedCommand() {
    const name = this.#pick(SHARED);
    const substitution = `'s/line 2\\./&${this.#text()}/'`;
    if (this.below(8) === 0) return this.#pick([`rm -f ${name}`, `mv -f ${name} ${this.#path()}`]);
    return this.#pick([
      `sed -i ${substitution} ${name}`,
      `text=$(sed ${substitution} ${name}) && echo "$text" > ${name}`,
      `chmod ${this.#pick(["600", "755"])} ${name}`,
      `touch -c ${name}`,
    ]);
  }

  /** Most are paths that have been used, since something is likely to be there. */
  #path() {
    if (this.below(3)) return this.#pick(this.#paths);
    const parent = this.#pick(["run", dirname(this.#pick(this.#paths)), this.#pick(this.#paths)]);
    const path = `${parent}/${this.#pick(NAMES)}`;
    this.#paths.push(path);
    return path;
  }

  /** Each is new, and all have one length, so that a file's size does not give a change away. */
  #text() {
    this.#count += 1;
    return `t${String(this.#count).padStart(4, "0")}`;
  }

  #pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)];
  }
}
