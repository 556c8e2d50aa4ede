// Measures a batch on one worker and on two, and how soon a lost task starts again with a queue ahead of it.
import { setTimeout as sleep } from "node:timers/promises";
import { hasTemporal, startWorker, Temporal } from "../support/fleet.ts";
import { Home, lines, until } from "../support/home.ts";
import { type Request, startModel, write } from "../support/model.ts";
import type { Row } from "./measure.ts";

const TASKS = 200;
const REPLY_MS = 1000;
const CONCURRENCY = "2";

export async function fleet(client: Home): Promise<Row[]> {
  if (!hasTemporal) throw new Error("This suite needs the temporal program.");
  const turn = ({ body }: Request) => sleep(REPLY_MS, body.messages.length > 2 ? "done" : write("answer", "42\n"));
  const temporal = await new Temporal(client.root).start();
  const model = await startModel(Array(9 * TASKS).fill(turn));
  const repo = client.workspace({ readme: "" }).commit().path;
  const serverFlags = ["--address", temporal.address];
  const task = (_: unknown, id: number) => JSON.stringify({ id, repo, prompt: "answer", verify: "grep -r 42 *" });
  const cwd = client.workspace({ "tasks.jsonl": Array.from({ length: TASKS }, task).join("\n") }).path;
  const workers: ReturnType<typeof startWorker>[] = [];
  const flags = [...serverFlags, "--allow", "write,verify", "--base-url", model.url, "--model", "m"];
  const addWorker = () => {
    workers.push(startWorker(new Home(), [...flags, "--concurrency", CONCURRENCY], client.variables));
    return workers[workers.length - 1].ready();
  };
  const submit = (batch: string) =>
    client.start(["fleet", "run", "tasks.jsonl", "--json", "--batch", batch, ...serverFlags], { cwd });
  const timeBatch = async (batch: string) => {
    const startedAt = performance.now();
    const { code, stdout, stderr } = await submit(batch).done;
    const verifiedIds = new Set(
      lines(stdout).flatMap(({ id, verified, changed }) => (verified && changed === 1 ? id : [])),
    );
    if (code !== 0 || verifiedIds.size !== TASKS) throw new Error(stderr);
    return (performance.now() - startedAt) / 1000;
  };
  try {
    await addWorker();
    const one = await timeBatch("one");
    await addWorker();
    const two = await timeBatch("two");

    const [doomed, survivor] = workers;
    const [doomedStarts, survivorStarts] = workers.map((worker) => worker.said("started").length);
    const last = submit("lost");
    const { id } = await until(() => doomed.said("started")[doomedStarts + 20]);
    doomed.child.kill("SIGKILL");
    const killedAt = performance.now();
    const restarted = () => survivor.said("started").findLastIndex((each) => each.id === id) >= survivorStarts;
    await until(restarted);
    const restartSeconds = (performance.now() - killedAt) / 1000;
    last.child.kill("SIGKILL");
    return [
      { measure: `${TASKS} tasks on one worker`, value: one, unit: "s" },
      { measure: "on two", value: two, unit: "s" },
      { measure: "two workers' time against one's", value: two / one, unit: "×", atMost: 0.588 },
      { measure: "a killed worker's task starts again", value: restartSeconds, unit: "s", atMost: 30 },
    ];
  } finally {
    for (const { child, done, home } of workers) {
      child.kill("SIGKILL");
      await done.then(() => home.remove());
    }
    model.close();
    await temporal.kill();
  }
}
