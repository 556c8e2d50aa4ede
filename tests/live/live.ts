// `npm run test:live -- FLAGS`: Qi against a real model. FLAGS choose it, as for `qi run`, and its key
// comes from the environment. It prints each transcript, and costs a few thousand tokens.
import assert from "node:assert/strict";
import { createClient } from "nice-grpc";
import { KernelDefinition } from "../../proto/gen/qi/v1/kernel.ts";
import { dial } from "../../proto/rpc/connect.ts";
import { Home, lines, until } from "../support/home.ts";

const flags = process.argv.slice(2);
const home = new Home();
home.variables = { ...process.env, QI_HOME: home.path };
const workspace = home.workspace({ "code.txt": "The door code is 48213.\n" });
/** More than any model's window, in words of about a token each. */
const OVERFLOW_WORDS = 2_200_000;

/** `onPreview` hears the reply's text as it arrives. */
async function run(prompt: string, onPreview: (interrupt: () => void) => void = () => {}) {
  const { child, output, done } = home.start(
    ["run", "-", "--json", "--max-steps", "6", "-C", workspace.path, ...flags],
    { input: prompt },
  );
  const first = await until(() => lines(output.stdout)[0] ?? child.exitCode);
  const channel = dial(home.path, "kernel");
  const updates = first.session
    ? createClient(KernelDefinition, channel).subscribe({ session: first.session, until: "idle" })
    : [];
  for await (const { previews } of updates)
    if (previews.length > 0) onPreview(() => child.killed || child.kill("SIGINT"));
  channel.close();
  const { code, stdout, stderr } = await done;
  const events = lines(stdout);
  for (const { type, text, tool, arguments: args, output: result } of events) {
    if (type === "step.completed" && text) console.log(`  model: ${JSON.stringify(text.slice(0, 400))}`);
    if (type === "action.proposed") console.log(`  call: ${tool} ${args}`);
    if (type === "action.settled") console.log(`  result: ${JSON.stringify(result.slice(0, 400))}`);
  }
  console.log(stderr.trimEnd().split("\n").slice(-3).join("\n").replace(/^/gm, "  | "));
  return { code, events, result: events.at(-1) };
}

const CASES = {
  async "a streamed answer"() {
    let pieces = 0;
    const { code, result } = await run(
      "Without using any tool, say in about fifty words what a compiler does.",
      () => pieces++,
    );
    assert(code === 0 && result.text && result.usage.output > 0, "no answer, or no token count");
    assert(pieces > 1, "the answer did not come in pieces");
  },
  async "a tool call and its result"() {
    const { code, events, result } = await run("Read the file code.txt with the read tool, and tell me the door code.");
    assert(
      events.some(({ type, output }) => type === "action.settled" && output.includes("48213")),
      "it did not read the file",
    );
    assert.match(result.text, /48213/, "it did not use the result");
    assert.equal(code, 0, "it did not stop by itself");
  },
  async "a cancel"() {
    const { code, result } = await run(
      "Without using any tool, say in about five hundred words what a compiler does.",
      (interrupt) => interrupt(),
    );
    assert.deepEqual([code, result.status], [130, "cancelled"]);
  },
  async "a context overflow"() {
    const { code, result } = await run("a b ".repeat(OVERFLOW_WORDS / 2));
    assert.deepEqual([code, result.reason], [3, "budget"]);
  },
};

const chosen = Object.entries(CASES).filter(([name]) => name.match(process.env.QI_LIVE_CASES ?? ""));
let failed = 0;
for (const [name, attempt] of chosen) {
  console.log(name);
  await attempt().catch((error) => console.log(`  FAILED (${++failed}): ${error.message}`));
}
await home.remove();
console.log(`${chosen.length - failed} passed, ${failed} failed`);
process.exitCode = Number(failed > 0);
