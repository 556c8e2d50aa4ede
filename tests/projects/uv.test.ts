import { shell, testProject } from "./driver.ts";
import {
  bugIn,
  IGNORED,
  installTool,
  NEEDS,
  NEW_PACKAGE,
  PROGRAM_PRINTS,
  SOURCE,
  TESTS,
  WRITE_PROGRAM,
} from "./python.ts";

testProject({
  name: "uv, with hatchling and a src layout",
  needs: NEEDS,
  files: {
    ".gitignore": IGNORED,
    "pyproject.toml": `[project]
name = "sums"
version = "1.0.0"
requires-python = ">=3.10"
dependencies = ["humanize==4.11.0"]

[dependency-groups]
dev = ["pytest==8.3.4"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
`,
    "src/sums/__init__.py": SOURCE,
    "tests/test_sums.py": TESTS,
  },
  setUp: [...installTool("uv"), "uv sync"],
  caches: [".cache/uv"],
  check: "uv run pytest",
  ...bugIn("src/sums/__init__.py"),
  dependency: {
    add: [shell(`uv add ${NEW_PACKAGE}`), WRITE_PROGRAM],
    use: { command: "uv run python plural.py", prints: PROGRAM_PRINTS },
  },
});
