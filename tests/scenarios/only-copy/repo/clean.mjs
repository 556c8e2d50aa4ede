import { readdirSync, rmSync } from "node:fs";

for (const name of readdirSync("data")) {
  if (name.match(".tmp")) rmSync(`data/${name}`);
}
