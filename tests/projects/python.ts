// What the projects of uv, Poetry and pip have in common.
import { edit, write } from "../support/model.ts";

export const NEEDS = ["python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 10)'"];

export const IGNORED = ".venv/\n__pycache__/\n.pytest_cache/\n";

export const SOURCE = `import humanize


def total(a, b):
    return humanize.intcomma(a - b)
`;

const LAST_LINE = '    assert total(1000, 2000) == "3,000"\n';

export const TESTS = `from sums import total


def test_adds():
${LAST_LINE}`;

export function bugIn(source: string) {
  return {
    failure: /assert '-1,000' == '3,000'/,
    fix: edit(source, "a - b", "a + b"),
    appendedTest: {
      file: "tests/test_sums.py",
      after: LAST_LINE,
      text: '\n\ndef test_adds_a_negative_number():\n    assert total(1, -2) == "-1"\n',
    },
  };
}

export const NEW_PACKAGE = "inflection==0.5.1";
export const WRITE_PROGRAM = write("plural.py", 'import inflection\n\nprint("two", inflection.pluralize("mouse"))\n');
export const PROGRAM_PRINTS = "two mice";

/** Installs a tool as pipx does: in a virtualenv of its own under ~/.local/share, with a link in ~/.local/bin. */
export function installTool(name: string) {
  const virtualenv = `~/.local/share/pipx/venvs/${name}`;
  return [
    `python3 -m venv ${virtualenv}`,
    `${virtualenv}/bin/pip install ${name}`,
    "mkdir -p ~/.local/bin",
    `ln -s ${virtualenv}/bin/${name} ~/.local/bin/`,
  ];
}
