// The `mcp` tool. It searches or calls the items (tools, resources and prompts) that the user has bound, that is,
// approved.
import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { callServer } from "../mcp/calls.ts";
import { searchItems } from "../mcp/items.ts";
import { declarationOf } from "../mcp/records.ts";
import { type DeclaredCall, defineTool, type Tool } from "./tool.ts";

const MAX_QUERY_CHARS = 2000;

export const mcp: Tool = defineTool({
  name: "mcp",
  description: "Search the MCP servers' tools, resources and prompts with query. Then call one by server and name.",
  capability: "read",
  inOrder: true,
  isUseful: ({ servers }) => servers.length > 0,
  parameters: z.strictObject({
    query: z.string().max(MAX_QUERY_CHARS).optional(),
    server: z.string().toLowerCase().optional(),
    name: z.string().optional(),
    arguments: z.looseObject({}).optional(),
  }),
  declare({ query = "", server: given, name, arguments: args = {} }, scope, { servers }): DeclaredCall {
    const named = scope.servers.filter((each) => !given || each.name === given);
    const all = named.flatMap((server) => servers.listBound(server).map((binding) => ({ server, ...binding })));
    if (!name) {
      const items = all.map(({ server, item }) => ({ server: server.name, item }));
      return {
        resources: [Resource.create({ kind: "artifacts", name: "session" })],
        summary: query || (given ?? ""),
        run: async (): Promise<Result> => completedResult(searchItems(items, query)),
      };
    }
    const matches = all.filter(({ item }) => item.name === name);
    const match = matches.find(({ item }) => item.kind === "tool") ?? matches[0];
    if (!match) {
      const known = named.find(({ id }) => servers.records.get(id).items.some((item) => item.name === name));
      const notFoundPrefix = given ? `${given} has nothing` : "No server has anything";
      if (!known) throw new ToolFailure("NOT_FOUND", `${notFoundPrefix} named ${name}. Search with query.`);
      throw new ToolFailure(
        "MCP_NOT_BOUND",
        `${name} is not bound. Only the user can do that: qi mcp bind ${known.name}`,
        { outcome: "denied" },
      );
    }
    const { server, item, capability } = match;
    if (matches.some((each) => each.server !== server)) {
      throw new ToolFailure("INVALID_ARGUMENTS", "Several servers have that. Give server.");
    }
    const origin = capability === "network" && URL.parse(declarationOf(servers.records.get(server.id)).url)?.origin;
    const what = `${server.name} ${name}`;
    return {
      capability,
      resources: [Resource.create(origin ? { kind: "host", name: origin } : { kind: "tool", name: what })],
      summary: `${what} ${JSON.stringify(args)}`,
      run: (context): Promise<Result> => callServer(server, item, args, capability !== "read", context),
    };
  },
});
