// All that is on show is in the address, so any of it can be bookmarked.
import { useSyncExternalStore } from "react";
import { takeToken } from "./api.ts";

export interface Route {
  /** "s" for a Session, "p" for a project, "services", or nothing. */
  kind: string;
  id: string;
  tab: string;
  run?: string;
  action?: string;
  search?: string;
}

export function useRoute(): Route {
  return routeOf(useSyncExternalStore(onChange, () => location.hash));
}

export function routeOf(hash: string): Route {
  const { pathname, searchParams } = new URL(
    `/${hash.replace(/^#\/*/, "")}`.replace(/^\/[/\\]+/, "/"),
    location.origin,
  );
  const [kind = "", id = "", tab = ""] = pathname.split("/").slice(1);
  const [run, action, search] = ["run", "action", "search"].map((name) => searchParams.get(name) ?? undefined);
  return { kind, id, tab, run, action, search };
}

/** An id is as an address has it. */
export function linkTo({ kind, id, tab, ...rest }: Partial<Route>): string {
  const query = String(new URLSearchParams(Object.entries(rest).filter(([, value]) => value)));
  return `#/${[kind, id, tab].filter(Boolean).join("/")}${query && `?${query}`}`;
}

function onChange(changed: () => void): () => void {
  const heard = (): void => {
    takeToken();
    changed();
  };
  addEventListener("hashchange", heard);
  return (): void => removeEventListener("hashchange", heard);
}
