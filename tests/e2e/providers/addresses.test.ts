// The variables from which the makers' SDKs take an address, such as OPENAI_BASE_URL.
import { expect, test } from "vitest";
import { ownHome, sharedHome } from "../../support/qi.ts";
import { runWith, startWire, WIRES } from "../../support/wires.ts";

const home = sharedHome();
const cwd = home.workspace().path;
const KEY = "sk-gateway-0123456789abcdef";

test.each([
  ["OPENAI_BASE_URL", "OPENAI_API_KEY", "responses"],
  ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "anthropic"],
  ["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "gemini"],
  ["GOOGLE_VERTEX_BASE_URL", "VERTEX_API_KEY", "gemini"],
] as const)("the address in %s gets the request, with the key in %s", async (addressVariable, keyVariable, wire) => {
  const server = await startWire(wire, []);
  const env = { [addressVariable]: ` ${server.url}${WIRES[wire].base}/\n`, [keyVariable]: KEY };
  // If the variable is ignored, the test must fail before a Run calls the maker's host.
  expect((await home.qi(["doctor"], { env })).stdout).toContain(` at ${server.url}`);
  const { code, stderr } = await runWith(home, cwd, "", [], env);
  expect(code, stderr).toBe(0);
  expect(server.requests[0].url).toMatch(/^\/v1(beta)?\/\w/);
  expect(server.requests[0].headers[WIRES[wire].keyHeader]).toContain(KEY);
});

test("a stored key does not follow the variable to another origin", async () => {
  const own = ownHome();
  const workspace = own.workspace().path;
  const first = await startWire("responses", []);
  const second = await startWire("responses", [(response) => response.writeHead(401).end("no key")]);
  const atFirst = { OPENAI_BASE_URL: `${first.url}/v1` };
  const login = await own.qi(["login", "openai"], { env: atFirst, input: KEY });
  expect(login.stdout).toBe(`Sealed the key for openai. It will be sent only to ${first.url}.\n`);
  await runWith(own, workspace, "", [], atFirst);
  expect(first.requests[0].headers.authorization).toBe(`Bearer ${KEY}`);
  const { result } = await runWith(own, workspace, "", [], { OPENAI_BASE_URL: `${second.url}/v1` });
  expect(second.requests[0].headers.authorization).toBeUndefined();
  expect(result.message).toContain(
    `No key was sent. The stored key is for ${first.url} alone. The address comes from OPENAI_BASE_URL. Give it a key with qi login openai, or in OPENAI_API_KEY.`,
  );
});

test.each([
  ["127.0.0.1:9/v1", "must be an http or https address, such as http://127.0.0.1:8080/v1"],
  ["http://me:secret@127.0.0.1:9/v1", "must hold no password, key or query; name a variable with api_key_env"],
])("the value %s is refused by the variable's name", async (value, problem) => {
  const environment = { OPENAI_BASE_URL: value, OPENAI_API_KEY: KEY };
  const { code, stderr } = await runWith(home, cwd, "", [], environment);
  expect([code, stderr]).toEqual([2, `qi: OPENAI_BASE_URL ${problem}. Correct it, or unset it.\n`]);
});
