import { join } from "node:path";
import { expect } from "vitest";
import { type Home, type Options, ROOT, Workspace } from "./home.ts";
import { call, type Model } from "./model.ts";

export const TEST_SERVER = [process.execPath, join(ROOT, "tests/support/mcp-server.mjs")];
export const EVERYTHING = join(ROOT, "node_modules/@modelcontextprotocol/server-everything/dist/index.js");

export const mcp = (server: string, name: string, args: object = {}) => call("mcp", { server, name, arguments: args });
export const skillFile = (name: string, description: string, body = "", more = "") =>
  `---\nname: ${name}\ndescription: ${description}\n${more}---\n${body}\n`;

export const systemOf = ({ requests }: Pick<Model, "requests">) => requests[0]?.body.messages[0]?.content ?? "";
export const toolsOf = ({ requests }: Pick<Model, "requests">) =>
  requests[0]?.body.tools?.map((each) => each.function.name) ?? [];

/** Returns the user's home directory, with these files written to it. */
export const userHomeOf = (home: Home, files = {}) => new Workspace(home.env.HOME, files);

/** Returns a function that runs `qi` in the workspace, expects it to succeed, and returns its output. */
export function qiRunnerIn(home: Home, workspace: Workspace, options: Options = {}) {
  return async (...args: string[]) => {
    const { code, stdout, stderr } = await home.qi(args, { cwd: workspace.path, ...options });
    expect(code, stderr).toBe(0);
    return stdout;
  };
}

/** Declares the test server for one workspace, and binds all of it. */
export async function withServer(home: Home, workspace: Workspace, ...binding: string[]) {
  const qi = qiRunnerIn(home, workspace);
  await qi("mcp", "add", "t", "--scope", "project", "--", ...TEST_SERVER);
  await qi("mcp", "bind", "t", ...binding);
  return qi;
}

/** Makes a workspace whose own policy is trusted. */
export async function trusted(home: Home, policy: string, files = {}) {
  const workspace = home.workspace({ ".qi/policy.toml": policy, ...files });
  await qiRunnerIn(home, workspace)("trust");
  return workspace;
}
