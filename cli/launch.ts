// Runs one of the bundles from V8's code cache, which saves a third of each process's start-up.
// The bundles are ASCII.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";
import { keepHeapSmall, withDefaultFlags } from "./supervisor/heap.ts";

/** What the build puts in place of an import that has a bundle of its own. */
const BUNDLE = "bundle:";
const TRAINING: boolean = existsSync(join(__dirname, "training"));
const launched = new Map<string, unknown>();

export function launchService(name: string): void {
  launch(name);
  if (!TRAINING) keepHeapSmall();
}

/** Each bundle runs once, however often it is imported. */
export function launch(name: string): unknown {
  const exported = launched.get(name) ?? withDefaultFlags(() => evaluate(name));
  launched.set(name, exported);
  return exported;
}

function evaluate(name: string): unknown {
  const filename = join(__dirname, `${name}.js`);
  // Node can take a cache that another patch release wrote, and then crash.
  const cache = `${filename}.${process.version}-${process.arch}.cache`;
  const script = new Script(readFileSync(filename, "latin1"), {
    filename,
    cachedData: existsSync(cache) ? readFileSync(cache) : undefined,
  });
  // The build puts each bundle to work, so that its cache holds the functions that really run.
  if (TRAINING) process.on("exit", () => writeFileSync(cache, script.createCachedData()));
  const load = (id: string): unknown => (id.startsWith(BUNDLE) ? launch(id.slice(BUNDLE.length)) : require(id));
  const loaded = { exports: {} };
  script.runInThisContext()(load, pathToFileURL(filename).href, loaded, loaded.exports);
  return loaded.exports;
}
