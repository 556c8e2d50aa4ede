import { shell, testProject } from "./driver.ts";
import { bugIn, IGNORED, NEEDS, NEW_PACKAGE, PROGRAM_PRINTS, SOURCE, TESTS, WRITE_PROGRAM } from "./python.ts";

testProject({
  name: "pip, in a virtualenv",
  needs: NEEDS,
  files: {
    ".gitignore": IGNORED,
    "requirements.txt": "humanize==4.11.0\npytest==8.3.4\n",
    "sums.py": SOURCE,
    "tests/test_sums.py": TESTS,
  },
  setUp: ["python3 -m venv .venv", ".venv/bin/pip install -r requirements.txt"],
  caches: [".cache/pip"],
  check: ".venv/bin/python -m pytest",
  ...bugIn("sums.py"),
  dependency: {
    add: [shell(`echo ${NEW_PACKAGE} >> requirements.txt && .venv/bin/pip install -r requirements.txt`), WRITE_PROGRAM],
    use: { command: ".venv/bin/python plural.py", prints: PROGRAM_PRINTS },
  },
});
