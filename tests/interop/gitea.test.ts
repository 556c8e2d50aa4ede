// Deliveries to a real Gitea, also while each service dies at each boundary.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { withFailpoints } from "../support/failpoints.ts";
import { hasGitea, startGitea } from "../support/gitea.ts";
import { type Home, until } from "../support/home.ts";
import { routed, sh, write } from "../support/model.ts";
import { FAILING, FIX } from "../support/projects.ts";
import { canSandbox, fileHome, needing, run, scripted } from "../support/qi.ts";

const withGitea = needing("the gitea program and bubblewrap", hasGitea && canSandbox);
const home = fileHome();
let started: ReturnType<typeof startGitea> | undefined;
const getGitea = () => {
  started ??= startGitea();
  return started;
};
afterAll(async () => (await started)?.stop());

async function awaitEnd(own: Home, session: string) {
  return until(async () => {
    const shown = await own.json(["sessions", "show", session]).catch(() => undefined);
    return shown && shown.status !== "running" && shown;
  });
}

withGitea("a detached goal ends in one pull request, whose branch passes the check in a fresh clone", async () => {
  const gitea = await getGitea();
  const workspace = home.workspace(FAILING).commit();
  await gitea.publish(workspace, "goal");
  workspace.write("mine", "not for others");
  const snoop = sh("env; cat /proc/*/environ .git/config; git config --list");
  const model = await scripted([snoop, "No luck.", "No luck.", "No luck.", FIX, "Fixed the sum."]);
  const flags = ["--verify", "npm test", "--allow", "write,execute", "--pr", "--detach", ...model.flags];
  const env = { GITEA_TOKEN: gitea.token };
  const { session } = await home.json(["goal", "start", "fix the sum", ...flags], { cwd: workspace.path, env });
  expect(await awaitEnd(home, session)).toMatchObject({ status: "completed", goal: { status: "completed" } });
  const pulls = await gitea.listPulls("goal");
  expect(pulls).toMatchObject([
    { title: "fix the sum", base: { ref: "main" }, body: expect.stringMatching(/Verified.*Fixed the sum/s) },
  ]);
  expect(await home.json(["inbox"])).toMatchObject([
    { session, needsYou: false, delivery: { pullRequest: pulls[0].html_url } },
  ]);

  const clone = home.workspace();
  clone.git("clone", "-q", "--branch", pulls[0].head.ref, gitea.withLogin("goal"), ".");
  execFileSync("npm", ["test"], { cwd: clone.path, env: home.env });
  expect([clone.read("mine"), clone.git("rev-list", "--count", "HEAD")]).toEqual([undefined, "2\n"]);
  const sent = JSON.stringify(model.requests.map(({ body }) => body));
  expect([
    sent.includes("PATH="),
    sent.includes(gitea.token),
    sent.includes("GITEA_TOKEN="),
    home.filesHolding(gitea.token),
  ]).toEqual([true, false, false, ""]);
});

withGitea("a push logs in by the user's credential helper or the remote's own address, and logs neither", async () => {
  const gitea = await getGitea();
  const workspace = home.workspace().commit();
  await gitea.publish(workspace, "logins");
  const model = await scripted([]);
  const refused = await home.qi(["run", "go", "--push", ...model.flags], { cwd: workspace.path });
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("credential helper")]);
  const push = async (name: string) =>
    (await run(home, workspace, [write(name, "1"), "Done."], ["--allow", "write", "--push"])).result;
  const settings = join(home.env.HOME, ".gitconfig");
  writeFileSync(
    settings,
    `[credential]\n\thelper = "!f() { echo username=owner; echo password=${gitea.token}; }; f"\n`,
  );
  expect(await push("a")).toMatchObject({ delivery: { remote: "origin" } });
  rmSync(settings);
  workspace.git("remote", "set-url", "origin", gitea.withLogin("logins"));
  expect(await push("b")).toMatchObject({ delivery: { remote: "origin" } });
  expect(home.filesHolding(gitea.token)).toBe("");
});

for (const fate of ["kept", "deleted"]) {
  withGitea(
    `after a pull request was edited, squashed and its branch ${fate}, the next has only new work`,
    async () => {
      const gitea = await getGitea();
      const workspace = home.workspace().commit();
      await gitea.publish(workspace, fate);
      const deliver = (turns, ...more: string[]) => {
        const options = { env: { GITEA_TOKEN: gitea.token }, command: ["run", "add", ...more] };
        return run(home, workspace, [turns, "Done."], ["--allow", "write", "--pr", "--branch", "fix"], options);
      };
      await deliver([write("wanted", "1"), write("unwanted", "1")]);
      const pushOnly = {
        env: { GITEA_TOKEN: gitea.token, GITEA_SERVER_URL: gitea.url },
        command: ["run", "add", "--continue"],
      };
      if (fate === "kept")
        await run(home, workspace, [write("second", "1"), "Done."], ["--allow", "write", "--push"], pushOnly);
      const maintainer = home.workspace();
      const identity = ["-c", "user.name=m", "-c", "user.email=m@example.invalid"];
      maintainer.git("clone", "-q", "--branch", "fix", ...identity, gitea.withLogin(fate), ".");
      for (const command of ["rm unwanted", "commit -m less", "push -q"]) maintainer.git(...command.split(" "));
      await until(async () => (await gitea.listPulls(fate))[0].head.sha === maintainer.git("rev-parse", "HEAD").trim());
      await until(() => gitea.squash(fate, 1).catch(() => false));
      if (fate === "deleted") maintainer.git("push", "-q", "origin", ":fix");

      const { result } = await deliver([write("more", "1")], "--continue");
      expect(result.delivery?.pullRequest, result.message).toMatch(/pulls\/2$/);
      maintainer.git("fetch", "-q");
      expect(maintainer.git("diff", "--name-status", "origin/main...origin/fix").trim()).toBe("A\tmore");
    },
  );
}

/** Kills the service that the test has named, once at each boundary. The executor then waits, so that the death falls there. */
function killOnce(boundary: string, marks: string) {
  const fs = require("node:fs");
  const { victim } = JSON.parse(fs.readFileSync(`${marks}.json`, "utf8"));
  if (fs.existsSync(`${marks}/${boundary}`)) return;
  fs.writeFileSync(`${marks}/${boundary}`, "");
  // The services are the children of this process's parent, and one that has died before has a new id.
  const siblings = fs.readFileSync(`/proc/${process.ppid}/task/${process.ppid}/children`, "utf8").trim().split(" ");
  const pid = siblings.find((each) => fs.readFileSync(`/proc/${each}/cmdline`, "utf8").includes(`${victim}.cjs`));
  if (pid) process.kill(Number(pid), "SIGKILL");
  else fs.rmSync(`${marks}/${boundary}`);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
}

/** The kernel also dies before and after it logs each start and each end of a step. */
function dieAtCommit(when: string) {
  const die = ({ events }, marks: string, when: string) => {
    const fs = require("node:fs");
    const { body } =
      events.find(
        (event) => /^action(Started|Settled)$/.test(event.body.$case) && event.body.value.tool === "deliver",
      ) ?? {};
    if (!body || JSON.parse(fs.readFileSync(`${marks}.json`, "utf8")).victim !== "kernel") return;
    const { isOnBranch, pushedTo, pullRequest } = body.value.result?.delivery ?? {};
    const mark = `${marks}/${when} ${body.$case} ${[isOnBranch, pushedTo, Boolean(pullRequest)]} ${body.value.result ? "" : fs.readdirSync(marks).filter((name) => name.startsWith("after actionSettled true")).length}`;
    if (fs.existsSync(mark)) return;
    fs.writeFileSync(mark, "");
    process.kill(process.pid, "SIGKILL");
  };
  return new Function("details", "marks", `(${die})(details, marks, "${when}")`);
}

const dyingBase = fileHome();
const marks = join(dyingBase.root, "deaths");
let dying: Promise<Home> | undefined;

for (const victim of ["executor", "kernel", "journal", "broker", "model-gateway"]) {
  withGitea(`with the ${victim} killed at each boundary, there is one push and one pull request`, async () => {
    const gitea = await getGitea();
    const handlers = {
      "at a delivery": killOnce,
      "before events are committed": dieAtCommit("before"),
      "after events are committed": dieAtCommit("after"),
      "short lives of a service": () => Infinity,
      "failed starts of a service": () => Infinity,
      "longest outage of a service": () => Infinity,
    };
    dying ??= withFailpoints(dyingBase, handlers, marks);
    const own = await dying;
    rmSync(marks, { recursive: true, force: true });
    mkdirSync(marks);
    writeFileSync(`${marks}.json`, JSON.stringify({ victim }));
    const workspace = own.workspace(FAILING).commit();
    await gitea.publish(workspace, victim);
    const model = await scripted(routed({ "": [FIX, "Fixed."] }));
    const flags = ["--verify", "npm test", "--allow", "write", "--pr", "--branch", "fix", "--detach", ...model.flags];
    const { session } = await own.json(["run", "fix the sum", ...flags], {
      cwd: workspace.path,
      env: { GITEA_TOKEN: gitea.token },
    });
    expect(await awaitEnd(own, session)).toMatchObject({ status: "completed", unreconciled: [] });
    const boundaries = ["branch", "pull request", "push"].flatMap((step) => [
      `after the ${step}`,
      `before the ${step}`,
    ]);
    expect(readdirSync(marks)).toEqual(expect.arrayContaining(boundaries));
    expect(readdirSync(marks).length).toBeGreaterThanOrEqual(victim === "kernel" ? 18 : 6);
    const commit = workspace.git("rev-parse", "fix").trim();
    expect(await gitea.listPulls(victim)).toMatchObject([{ head: { ref: "fix", sha: commit } }]);
    expect([
      workspace.git("rev-list", "--count", "fix"),
      workspace.git("reflog", "fix").trim().split("\n").length,
    ]).toEqual(["2\n", 1]);
    expect(await own.json(["audit", session])).toMatchObject({ ok: true });
  });
}
