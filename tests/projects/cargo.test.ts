import { expect, onTestFinished } from "vitest";
import { which } from "../support/engine.ts";
import { Workspace } from "../support/home.ts";
import { edit, write } from "../support/model.ts";
import { canSandbox, needing, run } from "../support/qi.ts";
import { developerHome, removeDeveloperHome, runOutside, tryOutside } from "./developer.ts";
import { shell, testProject } from "./driver.ts";

const LAST_TEST = `#[test]
fn adds() {
    assert_eq!(sums::total(1, 2), "3");
}
`;

testProject({
  name: "Cargo",
  needs: ["cargo --version", "cc --version"],
  files: {
    ".gitignore": "target/\n",
    "Cargo.toml": `[package]
name = "sums"
version = "1.0.0"
edition = "2021"

[dependencies]
itoa = "=1.0.14"
`,
    "src/lib.rs": `pub fn total(a: i32, b: i32) -> String {
    itoa::Buffer::new().format(a - b).to_owned()
}
`,
    "tests/total.rs": LAST_TEST,
  },
  setUp: ["cargo build"],
  caches: [".cargo/registry"],
  check: "cargo test",
  failure: /test adds \.\.\. FAILED/,
  fix: edit("src/lib.rs", "a - b", "a + b"),
  appendedTest: {
    file: "tests/total.rs",
    after: LAST_TEST,
    text: `
#[test]
fn adds_a_negative_number() {
    assert_eq!(sums::total(1, -2), "-1");
}
`,
  },
  dependency: {
    add: [
      shell("cargo add hex@0.4.3"),
      write("examples/encode.rs", 'fn main() {\n    println!("hex {}", hex::encode("qi"));\n}\n'),
    ],
    use: { command: "cargo run --example encode", prints: "hex 7169" },
    sync: "cargo fetch",
  },
  usersDependency: {
    add: "cargo add semver@1.0.24 && cargo fetch",
    files: {
      "examples/both.rs": `fn main() {
    println!("{} {}", hex::encode("qi"), semver::Version::new(1, 2, 3));
}
`,
    },
    use: { command: "cargo run --example both", prints: "7169 1.2.3" },
  },
});

const withCargo = needing("cargo, cc and bubblewrap", canSandbox && Boolean(which("cargo") && which("cc")));

withCargo("Cargo: a member of a workspace is checked, and no earlier build passes for the present one", async () => {
  const home = developerHome();
  onTestFinished(() => removeDeveloperHome(home));
  const top = home.workspace({
    ".gitignore": "target/\n",
    "Cargo.toml": '[workspace]\nmembers = ["sums"]\nresolver = "2"\n',
    "sums/Cargo.toml": '[package]\nname = "sums"\nversion = "1.0.0"\nedition = "2021"\n',
    "sums/src/lib.rs": "pub fn total(a: i32, b: i32) -> String {\n    (a + b).to_string()\n}\n",
    "sums/tests/total.rs": LAST_TEST,
  });
  await runOutside(home, top, "cargo generate-lockfile");
  const member = new Workspace(top.commit().at("sums"), {});
  const work = (turns, ...flags: string[]) =>
    run(home, member, [...turns, "Done.", "Done.", "Done."], ["--allow", "write,execute,verify", ...flags]);
  const unbuilt = await work([write("notes", "1")]);
  expect([unbuilt.result.reason, unbuilt.result.message]).toEqual(["denied", expect.stringContaining("target")]);

  await runOutside(home, top, "cargo test");
  const warm = await work([shell("cargo update"), write("more notes", "2")]);
  expect([warm.result.verified, warm.model.results()[0]]).toEqual([
    true,
    expect.stringContaining("there is no network"),
  ]);

  const turns = [edit("src/lib.rs", "a + b", "a - b"), "Done.", write("news", "1")];
  const broken = await work(turns, "--writable-dir", top.at("target"));
  expect([broken.result.verified, broken.result.checks[0].broken.length]).toEqual([false, 1]);
  expect((await tryOutside(home, top, "cargo test")).code).not.toBe(0);
});
