// A scripted GitHub, which has the rules of the description of its REST API.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import type { Home } from "../../support/home.ts";
import { branchesOf, makeClone } from "./support.ts";

export const TOKEN = "Zq81mKd93hTr5Vb2Xw7Lp4Nc";
const PULLS = "/repos/acme/sum/pulls";
const SUM = {
  "sum.mjs": "export const sum = (a, b) => a - b;\n",
  "sum.test.mjs": `import assert from "node:assert"; import test from "node:test"; import { sum } from "./sum.mjs";
test("adds \`two\` @numbers", () => assert.equal(sum(1, 2), 3));\ntest("zero", () => assert.equal(sum(0, 0), 0));\n`,
};

/** The user's global config leads git from GitHub's address to a bare repository. */
export async function startGithub(home: Home, files = SUM) {
  const { workspace, remote } = makeClone(home, files);
  workspace.git("remote", "set-url", "origin", "git@github.com:acme/sum.git");
  writeFileSync(
    join(home.env.HOME, ".gitconfig"),
    `[url "${remote.path}"]\n\tinsteadOf = git@github.com:acme/sum.git\n`,
  );
  const pulls = [];
  const faults: number[] = [];
  const answer = (method: string, url: URL, body) => {
    const pull = pulls.find(({ number }) => url.pathname === `${PULLS}/${number}`);
    if (method === "PATCH" && pull) return [200, Object.assign(pull, body)];
    if (method === "GET" && pull) {
      const sha = remote.git("rev-parse", pull.head.ref).trim();
      return [200, { merged: false, merge_commit_sha: null, ...pull, head: { ...pull.head, sha } }];
    }
    if (url.pathname !== PULLS) return [404, { message: "Not Found" }];
    const open = pulls.filter(({ state }) => state === "open");
    if (method === "GET") return [200, open.filter(({ head }) => head.label === url.searchParams.get("head"))];
    const isValid = body.title && [body.head, body.base].every((name) => branchesOf(remote).includes(name));
    if (!isValid || body.body.length > 65_536) return [422, { message: "Validation Failed" }];
    if (open.some(({ head }) => head.ref === body.head))
      return [
        422,
        { message: "Validation Failed", errors: [{ message: `A pull request already exists for acme:${body.head}.` }] },
      ];
    const number = pulls.length + 1;
    const side = (ref: string) => ({ ref, label: `acme:${ref}`, repo: { id: 7 } });
    const address = `https://github.com/acme/sum/pull/${number}`;
    pulls.push({ ...body, number, state: "open", html_url: address, head: side(body.head), base: side(body.base) });
    return [faults.shift() ?? 201, pulls.at(-1)];
  };
  const server = createServer(async (request, response) => {
    const isKnown =
      /^(token|Bearer) (.*)/.exec(request.headers.authorization ?? "")?.[2] === TOKEN && request.headers["user-agent"];
    const body = JSON.parse((await text(request)) || "{}");
    const [status, data] = isKnown
      ? answer(request.method, new URL(request.url, "http://a"), body)
      : [401, { message: "Bad credentials" }];
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(data));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const env = { GITHUB_API_URL: `http://127.0.0.1:${server.address().port}`, GITHUB_TOKEN: TOKEN };
  return { workspace, remote, pulls, faults, env };
}
