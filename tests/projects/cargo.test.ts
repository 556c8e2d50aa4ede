import { edit, write } from "../support/model.ts";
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
