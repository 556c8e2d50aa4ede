// One conversation with all that changes a request's shape, against each wire's strict server.
import { createRequire } from "node:module";
import { join } from "node:path";
import sharp from "sharp";
import { expect, test } from "vitest";
import { ROOT } from "../../support/home.ts";
import { call, read, write } from "../../support/model.ts";
import { sharedHome } from "../../support/qi.ts";
import { frames, runWith, startWire, WIRES } from "../../support/wires.ts";

const qi = createRequire(import.meta.url)(join(ROOT, "dist/sdk.cjs"));
const home = sharedHome();

test.each([
  ["responses", "openai", "gpt-5.4-mini", "gpt-6-sol"],
  ["chat", "deepseek", "deepseek-flash", "deepseek-v4-pro"],
  ["anthropic", "anthropic", "claude-opus-5-5", "claude-haiku-4-5"],
  ["gemini", "google", "gemini-3.8-flash", "gemini-3.5-flash"],
])(
  "the %s wire takes parallel calls, an image, steering, a compaction, a resume and another model",
  async (wire, provider, model, laterModel) => {
    const picture = sharp({ create: { width: 8, height: 8, channels: 3, background: "red" } });
    const workspace = home.workspace({ "a.txt": "a", "b.txt": "b", "c.png": await picture.png().toBuffer() });
    const steerAndRead = async (response) => {
      await first.steer("Also mind b.txt.");
      const calls = [{ ...read("b.txt"), id: "steered" }];
      response.end(frames(WIRES[wire].events({ model, thought: "t3", calls })));
    };
    const server = await startWire(wire, [
      { thought: "t1", text: "Looking.", calls: [read("a.txt"), read("b.txt")] },
      { thought: "t2", calls: [read("c.png"), read("absent")] },
      steerAndRead,
      { thought: "t4", calls: [call("compact")] },
      { text: "Notes: a.txt and b.txt were read." },
      ...(wire === "anthropic" ? [{ thought: "t4b", text: "Both files are read. Next I look at the picture." }] : []),
      { thought: "t5", calls: [read("c.png")] },
      { thought: "t6", calls: [write("d.txt", "d")] },
      { thought: "t7", text: "I may not write." },
      { thought: "t8", calls: [write("d.txt", "d")] },
      { thought: "t9", text: "Written." },
      { thought: "t10", calls: [read("d.txt")] },
      { text: "It is there." },
    ]);
    const config = `[providers.${provider}]\nbase_url = "${server.url}${WIRES[wire].base}"\n`;
    const runOn = (...flags: string[]) => runWith(home, workspace.path, config, flags);
    const env = { ...home.env, QI_CONFIG: home.workspace({ "c.toml": config }).at("c.toml") };
    const first = qi.run("Read the files, and write d.txt.", { workspace: workspace.path, env, model, effort: "high" });
    const { session, reason } = await first;
    expect(reason).toBe("denied");
    expect((await home.log(session)).filter(({ type }) => type === "context.compacted")).toHaveLength(1);
    const resumed = await runOn("resume", session, "--allow", "write");
    expect(resumed.result.text, resumed.stderr).toBe("Written.");
    const switched = await runOn("--continue", "--model", laterModel, "--effort", "high");
    expect(switched.result.text, switched.stderr).toBe("It is there.");
    expect(server.requests).toHaveLength(wire === "anthropic" ? 13 : 12);
    expect(server.requests[3].text).toContain("Also mind b.txt.");
    if (wire === "anthropic") {
      // The resumed Run has more tools. Its prompt still only grows, so Claude keeps its thinking.
      const [before, after] = [server.requests[8], server.requests[9]];
      expect([after.body.system, after.body.tools]).toEqual([before.body.system, before.body.tools]);
      expect(after.text).toMatch(/signed:t5.*signed:t7.*"role":"system".*"tool_addition".*"name":"write"/);
      expect(server.requests[11].text.match(/(?<=signed:)t\d+/g)).toEqual(["t5", "t6", "t7", "t8", "t9"]);
    }
    // DeepSeek wants all of its thinking back, whatever has happened since.
    if (wire === "chat") expect(server.requests[11].text).not.toContain('"reasoning_content":" "');
  },
);
