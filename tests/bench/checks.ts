// Measures a warm check through Qi against the same command in the developer's own shell.
import { spawnSync } from "node:child_process";
import { developerHome, removeDeveloperHome, runOutside } from "../projects/developer.ts";
import { type Home, lines, type Workspace } from "../support/home.ts";
import { edit, startModel } from "../support/model.ts";
import { median, type Row } from "./measure.ts";

const ROUNDS = Number(process.env.QI_ROUNDS ?? 7);

interface Project {
  name: string;
  tool: string;
  files: Record<string, string>;
  /** The file that holds `revision 0`, a string that each edit changes. */
  source: string;
  check: string;
  /** The check prints this only when it has built the edited source. */
  rebuilt: RegExp;
}

const GO: Project = {
  name: "Go",
  tool: "go",
  files: {
    "go.mod": "module example.invalid/service\n\ngo 1.19\n",
    "service.go": `package service

import (
	"encoding/json"
	"net/http"
)

func Handle(writer http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(writer).Encode("revision 0")
}
`,
    "service_test.go": `package service

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHandle(t *testing.T) {
	recorder := httptest.NewRecorder()
	Handle(recorder, httptest.NewRequest("GET", "/", nil))
	if !strings.Contains(recorder.Body.String(), "revision") {
		t.Fatal(recorder.Body)
	}
}
`,
  },
  source: "service.go",
  check: "go test ./...",
  rebuilt: /^ok\s+example\.invalid\/service\s+[\d.]+s/m,
};

export const CARGO: Project = {
  name: "Cargo",
  tool: "cargo",
  files: {
    ".gitignore": "target/\n",
    "Cargo.toml": `[package]
name = "service"
version = "1.0.0"
edition = "2021"

[dependencies]
regex = "=1.11.1"
serde_json = "=1.0.134"
`,
    "src/lib.rs": `pub fn handle() -> String {
    let spaces = regex::Regex::new(r"\\s+").unwrap();
    serde_json::json!({ "name": spaces.replace_all("revision 0", "-") }).to_string()
}
`,
    "tests/handle.rs": `#[test]
fn names_the_revision() {
    assert!(service::handle().contains("revision-"));
}
`,
  },
  source: "src/lib.rs",
  check: "cargo test",
  rebuilt: /Compiling service/,
};

export async function checks({ variables }: Home): Promise<Row[]> {
  const home = developerHome();
  Object.assign(home.variables, variables);
  const rows: Row[] = [];
  try {
    for (const project of [GO, CARGO]) {
      if (spawnSync(project.tool, ["version"]).status === 0) rows.push(...(await compare(home, project)));
      else console.log(`The ${project.name} check is skipped: it needs ${project.tool}.`);
    }
  } finally {
    await removeDeveloperHome(home);
  }
  return rows;
}

/** The developer and Qi take turns in one workspace, so a rebuild that one causes the other is counted. */
async function compare(home: Home, project: Project): Promise<Row[]> {
  const workspace = home.workspace(project.files);
  const cold = await timeOutside(home, workspace, project);
  workspace.commit();
  const inside: number[] = [];
  const outside: number[] = [];
  const runsWithoutBaseline: number[] = [];
  for (let revision = 0; revision < 2 * ROUNDS; revision += 2) {
    const { elapsed, runs } = await runInside(home, workspace, project, revision);
    inside.push(elapsed);
    runsWithoutBaseline.push(runs);
    const source = project.files[project.source].replace("revision 0", `revision ${revision + 2}`);
    workspace.write(project.source, source);
    outside.push(await timeOutside(home, workspace, project));
  }
  // The second of two Runs in a row starts from the files that the first has checked.
  await runInside(home, workspace, project, 2 * ROUNDS);
  const { runs } = await runInside(home, workspace, project, 2 * ROUNDS + 1);
  return [
    { measure: `${project.name} check outside Qi, cold`, value: cold, unit: "ms" },
    { measure: "the same after a one-line edit", value: median(outside), unit: "ms" },
    { measure: "the same through Qi", value: median(inside), unit: "ms" },
    { measure: "through Qi, against outside", value: median(inside) / median(outside), unit: "×", atMost: 1.3 },
    { measure: "runs of the check, baseline unknown", value: Math.max(...runsWithoutBaseline), unit: "", atMost: 2 },
    { measure: "runs of the check, baseline known", value: runs, unit: "", atMost: 1 },
  ];
}

async function timeOutside(home: Home, workspace: Workspace, project: Project) {
  const startedAt = performance.now();
  const output = await runOutside(home, workspace, project.check);
  const elapsed = performance.now() - startedAt;
  expectRebuilt(project, output);
  return elapsed;
}

/** The model makes the edit. The time is that of the last check's Action, from its start to its settlement. */
async function runInside(home: Home, workspace: Workspace, project: Project, revision: number) {
  const model = await startModel([edit(project.source, `revision ${revision}`, `revision ${revision + 1}`), "done"]);
  const flags = ["--allow", "write,execute", "--verify", project.check, "--base-url", model.url, "--model", "m"];
  const exit = await home.qi(["run", "go", "--json", ...flags], { cwd: workspace.path });
  model.close();
  if (exit.code !== 0) throw new Error(`The Run failed:\n${exit.stderr}`);
  const events = lines(exit.stdout);
  const { action } = events.findLast(({ type }) => type === "evidence.recorded");
  const eventOfCheck = (type: string) => events.find((event) => event.type === type && event.action === action);
  const settled = eventOfCheck("action.settled");
  expectRebuilt(project, settled.output);
  const elapsed = Date.parse(settled.time) - Date.parse(eventOfCheck("action.started").time);
  return {
    elapsed,
    runs: events.filter(({ type, check }) => type === "action.settled" && check && !check.reused).length,
  };
}

function expectRebuilt({ name, rebuilt }: Project, output: string) {
  if (!rebuilt.test(output)) throw new Error(`The ${name} check did not build the edited source:\n${output}`);
}
