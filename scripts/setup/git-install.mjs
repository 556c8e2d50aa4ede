// Works around a fault of `npm install -g git+URL`. npm clones the repository into its cache, and prepares the clone
// with an inner `npm install` that inherits the -g. The inner one moves the half-installed global package aside, and
// links the clone in its place. The installation then breaks when npm deletes the clone.
import { existsSync, mkdirSync, readdirSync, realpathSync, renameSync, unlinkSync } from "node:fs";
import { join, sep } from "node:path";

/**
 * Puts the global package back, if it is a link to this checkout and this checkout lies in npm's cache. A link to a
 * checkout elsewhere is the user's own, from `npm link`.
 * @param {NodeJS.ProcessEnv} env The settings that npm gives to a package's scripts.
 * @returns {void}
 */
export function undoGlobalLink({ npm_config_cache: cache, npm_config_global_prefix: prefix }) {
  if (!cache || !prefix || !existsSync(cache)) return;
  const checkout = process.cwd();
  if (!checkout.startsWith(realpathSync(cache) + sep)) return;
  const globalPackages = join(prefix, "lib/node_modules");
  const link = join(globalPackages, "qi");
  if (!existsSync(link) || realpathSync(link) !== checkout) return;
  const movedAside = readdirSync(globalPackages).find((name) => name.startsWith(".qi-"));
  unlinkSync(link);
  if (movedAside) renameSync(join(globalPackages, movedAside), link);
  else mkdirSync(link);
}
