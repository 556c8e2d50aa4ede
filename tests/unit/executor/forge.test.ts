import { expect, test } from "vitest";
import { findForge } from "../../../executor/delivery/forge.ts";
import { readLogin } from "../../../executor/delivery/remote-url.ts";
import { startServer } from "../../support/servers.ts";

test("a host gets no Gitea token just by answering like a Gitea, unless it is this machine", async () => {
  // The server is also the proxy, so it would get a request for the other host.
  const server = await startServer((_, response) => response.end('{"version":"1.22"}'));
  const find = (site: string, variables = {}) =>
    findForge(`${site}/owner/name.git`, { HTTP_PROXY: server.url, ...variables }, new AbortController().signal);
  const other = "http://git.example.invalid";
  expect([await find(other), server.paths]).toEqual([undefined, []]);
  expect(await find(other, { GITEA_SERVER_URL: other })).toMatchObject({ kind: "gitea", api: `${other}/api/v1` });
  expect(await find(server.url)).toMatchObject({ kind: "gitea", api: `${server.url}/api/v1` });
});

test("a login may have a bare percent sign", () => {
  expect(readLogin("https://u:100%x%40@host.test/a/b")).toBe("u:100%x@");
});
