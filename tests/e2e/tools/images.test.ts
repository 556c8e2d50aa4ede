import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import sharp from "sharp";
import { expect, test } from "vitest";
import { call, read } from "../../support/model.ts";
import { sharedHome } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";
import { runWith, startWire, WIRES } from "../../support/wires.ts";

const home = sharedHome();
const MODEL = 'model = "m"\n';
const plain = (width: number, height: number, background: object | string = "red", channels = 3) =>
  sharp({ create: { width, height, channels, background } });
const noise = (edge: number, channels: number) =>
  sharp(randomBytes(edge * edge * channels), { raw: { width: edge, height: edge, channels } }).png({
    compressionLevel: 0,
  });
/** The images in a request, however its wire spells them. */
const imagesIn = ({ text }) =>
  [...text.matchAll(/(?:base64,|"data":")([\w+/=]+)/g)].map(([, data]) => Buffer.from(data, "base64"));
const sizesIn = (request) =>
  Promise.all(
    imagesIn(request).map((bytes) =>
      sharp(bytes)
        .metadata()
        .then(({ format, width, height }) => `${format} ${width}×${height}`),
    ),
  );

test.each(Object.keys(WIRES))(
  "on the %s wire, attached and read images reach the model, also after a restart",
  async (name) => {
    const workspace = home.workspace({
      "a.txt": await plain(30, 20).gif().toBuffer(),
      b: await plain(8, 9).webp().toBuffer(),
      c: "text",
    });
    const server = await startWire(name, [{ calls: [read("b"), read("c")] }]);
    await runWith(home, workspace.path, MODEL + server.entry, ["--attach", "a.txt"]);
    await home.qi(["services", "restart", "kernel"]);
    expect((await runWith(home, workspace.path, MODEL + server.entry, ["--continue"])).code).toBe(0);
    expect(await Promise.all(server.requests.map(sizesIn))).toEqual([
      ["png 30×20"],
      ...Array(2).fill(["png 30×20", "png 8×9"]),
    ]);
    if (name === "chat")
      expect(server.requests[1].body.messages.map(({ role }) => role).join()).toBe(
        "system,user,assistant,tool,tool,user",
      );
  },
);

test("an image is made upright and small enough, keeps its transparency, and can be zoomed into", async () => {
  const spot = { input: await plain(100, 100, "blue").png().toBuffer(), left: 3000, top: 500 };
  const files = {
    turned: await plain(40, 10).withMetadata({ orientation: 6 }).jpeg().toBuffer(),
    wide: await plain(4000, 1000).composite([spot]).png().toBuffer(),
    glass: await noise(1100, 4).toBuffer(),
    grain: await noise(1200, 3).toBuffer(),
  };
  const calls = [...Object.keys(files).map((path) => read(path)), read("wide", { region: [3000, 500, 100, 100] })];
  const server = await startWire("responses", [{ calls }]);
  const { result, of } = await runWith(home, home.workspace(files).path, MODEL + server.entry);
  expect(await sizesIn(server.requests[1])).toEqual([
    "jpeg 10×40",
    "png 2000×500",
    "webp 1100×1100",
    "jpeg 1200×1200",
    "png 100×100",
  ]);
  const images = imagesIn(server.requests[1]);
  expect([
    images.every(({ length }) => length <= 3.75 * 2 ** 20),
    (await sharp(images[2]).metadata()).hasAlpha,
  ]).toEqual([true, true]);
  expect([...(await sharp(images[4]).raw().toBuffer()).subarray(0, 3)]).toEqual([0, 0, 255]);
  const [{ original, prepared }] = of("action.settled").find(({ action }) => action === "a2").images;
  const stored = (hash: string) => readFileSync(home.sessionPath(result.session, `artifacts/${hash}`));
  expect([stored(original).equals(files.wide), stored(prepared).equals(images[1])]).toEqual([true, true]);
});

test("a damaged or oversized image, or a region outside it, is feedback; as an attachment, exit 2", async () => {
  const small = await plain(10, 10).png().toBuffer();
  // Its header says 10,001 by 10,000.
  const huge = Buffer.from(small);
  huge.writeUInt32BE(10_001, 16);
  huge.writeUInt32BE(10_000, 20);
  huge.writeUInt32BE(crc32(huge.subarray(12, 29)), 29);
  const workspace = home.workspace({
    small,
    huge,
    torn: small.subarray(0, 40),
    heavy: Buffer.concat([small], 2 ** 26 + 1),
    binary: Buffer.of(1, 0),
  });
  const server = await startWire("chat", [
    { calls: [read("huge"), read("heavy"), read("torn"), read("small", { region: [10, 0, 5, 5] })] },
  ]);
  await runWith(home, workspace.path, MODEL + server.entry);
  expect(server.results().map((text) => /failed: (\w+)/.exec(text)?.[1])).toEqual([
    "FILE_TOO_LARGE",
    "FILE_TOO_LARGE",
    "BAD_IMAGE",
    "INVALID_ARGUMENTS",
  ]);
  for (const name of ["torn", "heavy", "binary", "absent", "."])
    expect((await runWith(home, workspace.path, MODEL + server.entry, ["--attach", name])).code).toBe(2);
  expect([server.requests.length, (await home.json(["sessions", "list"], { cwd: workspace.path })).length]).toEqual([
    2, 1,
  ]);
});

test("a model without vision gets a note, whether that was known or its server says so", async () => {
  const workspace = home.workspace({ a: await plain(5, 5).png().toBuffer() });
  const refusal = (response) => response.writeHead(400).end('{"error":{"message":"image input is not supported"}}');
  for (const [turns, setting] of [
    [[], "vision = false"],
    [[refusal], ""],
  ]) {
    const server = await startWire("chat", turns);
    const { code } = await runWith(home, workspace.path, MODEL + server.entry + setting, ["--attach", "a"]);
    const last = server.requests.at(-1);
    expect([code, server.requests.length, imagesIn(last), last.text]).toEqual([
      0,
      turns.length + 1,
      [],
      expect.stringContaining("cannot see images"),
    ]);
  }
});

test("fetch gives an image, told by its bytes, past the limit for pages", async () => {
  const bytes = await noise(700, 3).toBuffer();
  const site = await startServer((_, response) => response.end(bytes));
  const server = await startWire("chat", [{ calls: [call("fetch", { url: site.url })] }]);
  await runWith(home, home.workspace().path, `${MODEL}network.fetch_private = ["${site.host}"]\n${server.entry}`, [
    "--allow",
    "network",
  ]);
  expect(await sizesIn(server.requests[1])).toEqual(["png 700×700"]);
});

test("text is attached from stdin, and a long one as an artifact", async () => {
  const server = await startWire("chat", []);
  const workspace = home.workspace({ "c.toml": MODEL + server.entry, long: "line\n".repeat(100_000) });
  const args = ["run", "review", "--config", "c.toml", "--attach", "-", "--attach", "long"];
  expect((await home.qi(args, { cwd: workspace.path, input: "\ufeff+新\r\n" })).code).toBe(0);
  expect(server.requests[0].body.messages[1].content).toMatch(
    /^review\n\n<attachment name="stdin">\n\+新\r\n.*500000 bytes; read or grep artifact:/s,
  );
  expect((await home.qi(args.with(1, "-"), { cwd: workspace.path })).code).toBe(2);
});
