// Points package tools at the project's cache, since their own places in the home are read-only.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { quote } from "../../proto/runtime/shell.ts";
import type { Blueprint, Enclosure } from "./port.ts";

/** `cache` is the path that commands know it by. */
export function cacheSettings(blueprint: Blueprint, cache: string): Required<Pick<Enclosure, "environment" | "setUp">> {
  const { network, proxy, environment } = blueprint;
  // With no way to download, the packages that the user already has are worth more than an empty store.
  const own = (name: string): boolean => network || proxy !== undefined || existsSync(join(blueprint.cache, name));
  const cargo = quote(`${environment.CARGO_HOME ?? `${environment.HOME}/.cargo`}/config.toml`);
  return {
    environment: {
      XDG_CACHE_HOME: cache,
      npm_config_cache: `${cache}/npm`,
      ...(own("cargo/registry") && { CARGO_HOME: `${cache}/cargo` }),
      ...(own("go/pkg/mod") && { GOPATH: `${cache}/go`, GOMODCACHE: `${cache}/go/pkg/mod` }),
    },
    setUp: `[ -f ${cargo} ] && mkdir -p ${quote(cache)}/cargo && ln -sf ${cargo} ${quote(cache)}/cargo/config.toml`,
  };
}
