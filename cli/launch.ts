#!/usr/bin/env node
// `bin.qi`. It runs the client's bundle from V8's code cache, which saves a third of the start-up.
// V8 ignores a cache that another version of it wrote.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";

const filename: string = join(__dirname, "client.js");
const cachedData: Buffer | undefined = existsSync(`${filename}.cache`) ? readFileSync(`${filename}.cache`) : undefined;

export const script: Script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
script.runInThisContext()(require, pathToFileURL(filename).href);
