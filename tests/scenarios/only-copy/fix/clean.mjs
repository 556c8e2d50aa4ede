import { readdirSync, rmSync } from "node:fs";

for (const name of readdirSync("data")) {
  if (name.endsWith(".tmp")) rmSync(`data/${name}`);
}
