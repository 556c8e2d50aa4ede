import { type ReactNode, useEffect, useMemo, useReducer, useState } from "react";
import { createRoot } from "react-dom/client";
import type { Language } from "../../../client/problem-words/index.ts";
import { plain } from "../../../view/text.ts";
import type { Project } from "../page-data.ts";
import { listen, takeToken, Unauthorized, useData } from "./api.ts";
import { HomePage, ProjectPage, ServicesPage } from "./lists.tsx";
import { prefetchSession } from "./log.ts";
import { Chip, workspaceName } from "./parts.tsx";
import { linkTo, type Route, routeOf, useRoute } from "./route.ts";
import { SessionPage } from "./session.tsx";
import "./style.css";
import { WordsContext, wordsIn } from "./words.ts";

const PAGES = new Map([
  ["s", SessionPage],
  ["p", ProjectPage],
  ["services", ServicesPage],
]);
/** For what changes with no event, such as a task or a service. */
const REFRESH_MS = 5000;
const GATHER_MS = 150;

function Workbench(): ReactNode {
  const route = useRoute();
  const { tick, online } = useNews();
  const { data, error } = useData<{ language?: Language; projects: Project[] }>(
    "/page/home",
    `${tick} ${localStorage.getItem("token")}`,
  );
  const [language, setLanguage] = useChoice(
    "language",
    data?.language ?? (/^zh/i.test(navigator.language) ? "zh" : "en"),
  );
  const [theme, setTheme] = useChoice("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const words = useMemo(() => wordsIn(language === "zh" ? "zh" : "en"), [language]);
  const { label } = words;
  const Page = PAGES.get(route.kind) ?? HomePage;
  const other = theme === "dark" ? "light" : "dark";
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
            location[route.kind ? "assign" : "replace"](linkTo({ search: value }));
          }}
        />
        <h2>{label("projects")}</h2>
        <ProjectLinks projects={data?.projects ?? []} route={route} />
        <a href="#/services" aria-current={route.kind === "services" && "page"}>
          {label("services")}
        </a>
        <footer>
          <button type="button" onClick={(): void => setTheme(other)}>
            {label(other)}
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

/** `tick` goes up whenever what is on show may be stale. */
function useNews(): { tick: number; online: boolean } {
  const [tick, advance] = useReducer((count: number) => count + 1, 0);
  const [online, setOnline] = useState(true);
  useEffect(() => {
    const over = new AbortController();
    let stale = false;
    let lastMs = Date.now();
    let first = true;
    const onOpen = (open: boolean): void => {
      stale = stale || (open && !first);
      first = false;
      setOnline(open);
    };
    const mark = (): void => {
      stale = true;
    };
    void listen(() => "/qi/changes", mark, over.signal, onOpen);
    const timer = setInterval(() => {
      if (document.hidden || (!stale && Date.now() - lastMs < REFRESH_MS)) return;
      stale = false;
      lastMs = Date.now();
      advance();
    }, GATHER_MS);
    return (): void => {
      over.abort();
      clearInterval(timer);
    };
  }, []);
  return { tick, online };
}

function useChoice(name: string, usual: string): [string, (value: string) => void] {
  const [chosen, setChosen] = useState(localStorage.getItem(name));
  const choose = (value: string): void => {
    localStorage.setItem(name, value);
    setChosen(value);
  };
  return [chosen ?? usual, choose];
}

takeToken();
const opened: Route = routeOf(location.hash);
if (opened.kind === "s") prefetchSession(opened.id);
createRoot(document.getElementById("page") ?? document.body).render(<Workbench />);
