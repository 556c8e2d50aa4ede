// The esbuild plugins that change what a bundle gets from a dependency. Each one lists what it expects to match, and
// fails the build if any of that is not found, so that an upgrade or a renamed file cannot silently switch it off.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

/** @typedef {import("esbuild").Plugin} Plugin */
/** @typedef {import("esbuild").PluginBuild} PluginBuild */

/**
 * dockerode loads these modules for ssh:// engines and for building images. Qi does neither, so they become empty.
 * @returns {Plugin}
 */
export function omitDockerExtras() {
  return requireMatches("omit-docker-extras", ["ssh2", "./session", "./buildkit"], (build, noteMatch) => {
    build.onResolve({ filter: /^(ssh2|\.\/session|\.\/buildkit)$/ }, ({ path, importer }) => {
      if (!/\/node_modules\/docker(ode|-modem)\//.test(importer)) return undefined;
      noteMatch(path);
      return { path, namespace: "empty" };
    });
    build.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "module.exports = {};" }));
  });
}

/**
 * grpc-js loads proto-loader only for channelz and ORCA, which Qi leaves off. Any other importer fails the build,
 * because an installed Qi has no proto-loader to give it.
 * @returns {Plugin}
 */
export function omitProtoLoader() {
  const importers = ["@grpc/grpc-js/build/src/channelz.js", "@grpc/grpc-js/build/src/orca.js"];
  return requireMatches("omit-proto-loader", importers, (build, noteMatch) => {
    build.onResolve({ filter: /^@grpc\/proto-loader$/ }, ({ importer }) => {
      const known = importers.find((file) => importer.endsWith(file));
      if (!known) return { errors: [{ text: "This file imports @grpc/proto-loader, which no bundle has." }] };
      noteMatch(known);
      return { external: true };
    });
  });
}

/**
 * Ink awaits its developer tools at the top of a module, which a bundle that is one function cannot do.
 * @returns {Plugin}
 */
export function omitInkDevTools() {
  const condition = "isDev()";
  return requireMatches("omit-ink-dev-tools", [condition], (build, noteMatch) => {
    build.onLoad({ filter: /\/ink\/build\/reconciler\.js$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (source.includes(condition)) noteMatch(condition);
      return { contents: source.replaceAll(condition, "false") };
    });
  });
}

/**
 * Makes each import of the named package load a file instead.
 * @param {string} name @param {string} file @returns {Plugin}
 */
export function replacePackage(name, file) {
  return requireMatches("replace-package", [name], (build, noteMatch) => {
    build.onResolve({ filter: new RegExp(`^${name}$`) }, () => {
      noteMatch(name);
      return { path: resolve(file) };
    });
  });
}

/**
 * Turns each import of a module that has a bundle of its own into `bundle:NAME`, which cli/launch.ts loads.
 * @param {Record<string, string>} modules By the bundle's name, a package or the path of a source file.
 * @returns {Plugin}
 */
export function linkLazyBundles(modules) {
  const bundles = Object.entries(modules).map(([name, module]) => ({ name, module, file: resolve(module) }));
  return requireMatches("link-lazy-bundles", Object.values(modules), (build, noteMatch) => {
    build.onResolve({ filter: /^[^.]|\.ts$/ }, ({ kind, path, resolveDir }) => {
      if (kind === "entry-point") return undefined;
      const importedFile = resolve(resolveDir, path);
      const bundle = bundles.find(({ module, file }) => module === path || file === importedFile);
      if (!bundle) return undefined;
      noteMatch(bundle.module);
      return { path: `bundle:${bundle.name}`, external: true };
    });
  });
}

/**
 * Makes a plugin that fails the build unless it has called `noteMatch` with each of its targets.
 * @param {string} name @param {string[]} targets
 * @param {(build: PluginBuild, noteMatch: (target: string) => void) => void} setup
 * @returns {Plugin}
 */
function requireMatches(name, targets, setup) {
  return {
    name,
    setup(build) {
      const unmatched = new Set(targets);
      setup(build, (target) => unmatched.delete(target));
      build.onEnd(({ errors }) => {
        // A build that has failed may not have reached every file.
        if (errors.length > 0) return undefined;
        const texts = [...unmatched].map((target) => `${name} no longer matches ${target}. Update it, or remove it.`);
        return { errors: texts.map((text) => ({ text })) };
      });
    },
  };
}
