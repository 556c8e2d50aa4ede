// The workbench's entry point. It renders the sidebar, and the page that the URL selects.
import { type ReactNode, useEffect, useMemo, useReducer, useState } from "react";
import { createRoot } from "react-dom/client";
import type { Language } from "../../../client/problem-words/index.ts";
import { plain } from "../../../view/text.ts";
import type { Project } from "../page-data.ts";
import { listen, storeTokenFromUrl, Unauthorized, useData } from "./api.ts";
import { HomePage, ProjectPage, ServicesPage } from "./lists.tsx";
import { prefetchSession } from "./log.ts";
import { Chip, workspaceName } from "./parts.tsx";
import { linkTo, parseRoute, type Route, useRoute } from "./route.ts";
import { SessionPage } from "./session.tsx";
import "./style.css";
import { WordsContext, wordsIn } from "./words.ts";

const PAGES = new Map([
  ["s", SessionPage],
  ["p", ProjectPage],
  ["services", ServicesPage],
]);
/** The polling interval. Polling is needed because tasks and services change without an event. */
const REFRESH_MS = 5000;
/** Changes within this time are batched into one refresh. */
const BATCH_MS = 150;

function Workbench(): ReactNode {
  const route = useRoute();
  const { tick, online } = useRefreshTick();
  // Refetch when the token changes too, because the old one may have been rejected.
  const version = `${tick} ${localStorage.getItem("token")}`;
  const { data, error } = useData<{ language?: Language; projects: Project[] }>("/page/home", version);
  const browserLanguage = /^zh/i.test(navigator.language) ? "zh" : "en";
  const [language, setLanguage] = useStoredChoice("language", data?.language ?? browserLanguage);
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const [theme, setTheme] = useStoredChoice("theme", systemTheme);
  const words = useMemo(() => wordsIn(language === "zh" ? "zh" : "en"), [language]);
  const { label } = words;
  const Page = PAGES.get(route.kind) ?? HomePage;
  const otherTheme = theme === "dark" ? "light" : "dark";
  const [search, setSearch] = useState(route.kind ? "" : (route.search ?? ""));
  useEffect(() => {
    document.documentElement.lang = language;
    document.documentElement.dataset.theme = theme;
    if (route.kind !== "s") document.title = "Qi";
  }, [language, theme, route.kind]);
  return (
    <WordsContext value={words}>
      <nav className="side">
        <a className="brand" href="#/">
          <span className="seal">栖</span> Qi <span className="quiet">{label("workbench")}</span>
        </a>
        <input
          type="search"
          placeholder={label("search")}
          aria-label={label("search")}
          value={search}
          onChange={({ target: { value } }): void => {
            setSearch(value);
            // Push a history entry when leaving another page, but not for each further keystroke.
            if (route.kind) location.assign(linkTo({ search: value }));
            else location.replace(linkTo({ search: value }));
          }}
        />
        <h2>{label("projects")}</h2>
        <ProjectLinks projects={data?.projects ?? []} route={route} />
        <a href="#/services" aria-current={route.kind === "services" && "page"}>
          {label("services")}
        </a>
        <footer>
          <button type="button" onClick={(): void => setTheme(otherTheme)}>
            {label(otherTheme)}
          </button>
          <button type="button" onClick={(): void => setLanguage(language === "zh" ? "en" : "zh")}>
            {label("otherLanguage")}
          </button>
        </footer>
      </nav>
      <div className="content">
        {!online && !(error instanceof Unauthorized) && (
          <p className="offline" role="alert">
            {label("offline")}
          </p>
        )}
        <Page route={route} tick={tick} />
      </div>
    </WordsContext>
  );
}

function ProjectLinks({ projects, route }: { projects: Project[]; route: Route }): ReactNode {
  return (
    <div className="projects">
      {projects.map(({ id: name, workspace, sessions, live, parked }) => {
        const id = encodeURIComponent(name);
        return (
          <a key={id} href={linkTo({ kind: "p", id })} title={workspace} aria-current={route.id === id && "page"}>
            <span className="grows">{plain(workspaceName(workspace))}</span>
            {live > 0 && <Chip tone="live">{live}</Chip>}
            {parked > 0 && <Chip tone="caution">‖ {parked}</Chip>}
            <span className="quiet">{sessions}</span>
          </a>
        );
      })}
    </div>
  );
}

/** `tick` increases whenever the displayed data may be stale. */
function useRefreshTick(): { tick: number; online: boolean } {
  const [tick, advanceTick] = useReducer((count: number) => count + 1, 0);
  const [online, setOnline] = useState(true);
  useEffect(() => {
    const cleanup = new AbortController();
    let isStale = false;
    let refreshedAtMs = Date.now();
    let isFirstAttempt = true;
    const onConnectionChange = (isConnected: boolean): void => {
      // Changes may have been missed while there was no connection.
      if (isConnected && !isFirstAttempt) isStale = true;
      isFirstAttempt = false;
      setOnline(isConnected);
    };
    const markStale = (): void => {
      isStale = true;
    };
    void listen(() => "/qi/changes", markStale, cleanup.signal, onConnectionChange);
    const timer = setInterval(() => {
      const isDue = isStale || Date.now() - refreshedAtMs >= REFRESH_MS;
      if (document.hidden || !isDue) return;
      isStale = false;
      refreshedAtMs = Date.now();
      advanceTick();
    }, BATCH_MS);
    return (): void => {
      cleanup.abort();
      clearInterval(timer);
    };
  }, []);
  return { tick, online };
}

function useStoredChoice(name: string, fallback: string): [string, (value: string) => void] {
  const [chosen, setChosen] = useState(localStorage.getItem(name));
  const choose = (value: string): void => {
    localStorage.setItem(name, value);
    setChosen(value);
  };
  return [chosen ?? fallback, choose];
}

storeTokenFromUrl();
const firstRoute: Route = parseRoute(location.hash);
if (firstRoute.kind === "s") prefetchSession(firstRoute.id);
createRoot(document.getElementById("page") ?? document.body).render(<Workbench />);
