// `npm run bench [-- NAME…]`. Qi runs as users get it, against a scripted model that answers at once.
import { cpus } from "node:os";
import { Home } from "../support/home.ts";
import { client } from "./client.ts";
import { long } from "./long.ts";
import { longSession, manySessions, snapshots } from "./scale.ts";
import { container, memory, restarts, startUp, steps } from "./steps.ts";
import { subscribers, workbench } from "./ways.ts";

const SUITES = {
  "start-up": startUp,
  steps,
  container,
  long,
  memory,
  restarts,
  sessions: manySessions,
  resume: longSession,
  snapshots,
  client,
  workbench,
  subscribers,
};
const chosen = process.argv.slice(2);
const unknown = chosen.find((name) => !(name in SUITES));
if (unknown) throw new Error(`There is no suite ${unknown}. Choose from: ${Object.keys(SUITES).join(", ")}`);

console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.versions.node}; medians\n`);
for (const [name, suite] of Object.entries(SUITES)) {
  if (chosen.length > 0 && !chosen.includes(name)) continue;
  const home = new Home();
  // With a key, as for most users: all that is read and printed is searched for it.
  home.variables = { QI_API_KEY: "sk-benchmark-0123456789abcdef" };
  try {
    for (const { measure, value, unit, atMost } of await suite(home)) {
      const met = atMost === undefined || value <= atMost;
      const target = atMost === undefined ? "" : `target ${atMost}: ${met ? "met" : "MISSED"}`;
      const figure = value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0);
      console.log(`${measure.padEnd(48)}${figure.padStart(8)} ${unit.padEnd(8)}${target}`.trimEnd());
      if (!met) process.exitCode = 1;
    }
  } finally {
    await home.remove();
  }
}
