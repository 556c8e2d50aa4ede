// The test runners, linters and type checkers that Qi knows. The client makes the default `config_files` from this
// table. The executor uses it to get each test's result, and to tell a check's own settings from product code.

export type ReportFormat = "tap" | "json" | "junit" | "surefire" | "gradle" | "go" | "libtest" | "ctest";
export type Manifest = "package.json" | "pyproject.toml" | "Cargo.toml" | "tsconfig.json";

export interface CheckTool {
  name: string;
  /** A linter or a type checker judges a test file as it judges any other. */
  kind: "runner" | "linter";
  /** How its command lines start, after any launcher such as `npx` or `uv run`. */
  commands: string[];
  /** The names of its settings files, as globs, at any depth. */
  settings?: string[];
  /** Its settings in files that also hold the product's, as dotted keys. */
  keys?: { [File in Manifest]?: string[] };
  /** Matches a comment or an annotation that silences it. */
  suppression?: RegExp;
  /** How it reports each test. `json` is Jest's form, `surefire` is Maven's, and `libtest` is Rust's. */
  report?: ReportFormat;
  /**
   * Text that is added to environment variables so that it reports each test. `{reports}` stands for a directory in the
   * check's /tmp. They are set if the check's command leads to the tool, or if the workspace has one of `projectFiles`.
   */
  variables?: Record<string, string>;
  projectFiles?: string[];
}

/** This hook is a script of Qi's that makes a runner write a report. It is in executor/checks/reports/hooks.ts. */
const LOAD_NODE_HOOK = { NODE_OPTIONS: '--require "{reports}/hook.cjs"' };
const PYTHON_PROJECT = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py"];

const RUNNERS: Omit<CheckTool, "kind">[] = [
  { name: "node:test", commands: ["node --test", "tsx --test"], settings: ["node.config.json"], report: "tap" },
  { name: "tap", commands: ["tap", "tape"], settings: [".taprc"], keys: { "package.json": ["tap"] }, report: "tap" },
  {
    name: "Jest",
    commands: ["jest", "react-scripts test"],
    settings: ["jest.{config,setup}.*", "setupTests.*"],
    keys: { "package.json": ["jest"] },
    report: "json",
    variables: LOAD_NODE_HOOK,
    projectFiles: ["package.json"],
  },
  {
    name: "Vitest",
    commands: ["vitest"],
    settings: ["{vitest,vite}.config.*", "vitest.{setup,workspace}.*"],
    keys: { "package.json": ["vitest"] },
    report: "json",
    variables: LOAD_NODE_HOOK,
  },
  {
    name: "Mocha",
    commands: ["mocha"],
    settings: [".mocharc*"],
    keys: { "package.json": ["mocha"] },
    report: "json",
    variables: LOAD_NODE_HOOK,
  },
  // A result that these replay from their caches would come without a report.
  { name: "Turborepo", commands: ["turbo"], variables: { TURBO_FORCE: "true" } },
  { name: "Nx", commands: ["nx", "lerna"], variables: { NX_SKIP_NX_CACHE: "true" } },
  {
    name: "pytest",
    commands: ["pytest", "py.test"],
    settings: ["{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,setup.cfg,noxfile.py}"],
    keys: { "pyproject.toml": ["tool.pytest", "tool.tox", "tool.poe", "project.entry-points.pytest11"] },
    report: "junit",
    // pytest itself expands the variables, so its runs do not overwrite each other's report. Qi's hook for Python
    // gives QI_PYTHON_RUN another value in each process.
    variables: {
      PYTEST_ADDOPTS: '--junitxml="{reports}/pytest/$PWD/$QI_PYTHON_RUN.xml"',
      PYTHONPATH: "{reports}/python",
    },
    projectFiles: PYTHON_PROJECT,
  },
  {
    name: "unittest",
    commands: ["unittest", "manage.py test", "runtests.py"],
    settings: ["{sitecustomize,usercustomize}.py"],
    report: "json",
    variables: { PYTHONPATH: "{reports}/python" },
  },
  {
    name: "go test",
    commands: ["go test"],
    report: "go",
    variables: { GOFLAGS: "-test.v" },
    projectFiles: ["go.mod", "go.work"],
  },
  {
    name: "Cargo",
    commands: ["cargo test", "cargo nextest"],
    settings: [".cargo/config*", ".config/nextest.toml"],
    keys: {
      "Cargo.toml": [
        "package.autotests",
        "lib.test",
        "lib.doctest",
        "lib.harness",
        "test",
        "profile.test",
        "profile.dev.debug-assertions",
        "profile.dev.overflow-checks",
        "workspace.default-members",
      ],
    },
    report: "libtest",
  },
  { name: "Maven", commands: ["mvn", "mvnw"], settings: [".mvn/**"], report: "surefire", projectFiles: ["pom.xml"] },
  {
    name: "Gradle",
    commands: ["gradle", "gradlew"],
    settings: ["gradle/wrapper/**"],
    report: "gradle",
    projectFiles: ["{build,settings}.gradle{,.kts}"],
  },
  {
    name: "CTest",
    commands: ["ctest"],
    settings: ["CTestCustom.cmake*"],
    report: "ctest",
    // One of CTest's tests is often a whole GoogleTest program, whose own report has more detail.
    variables: { CTEST_OUTPUT_ON_FAILURE: "1", GTEST_OUTPUT: "xml:{reports}/gtest/" },
    projectFiles: ["CMakeLists.txt"],
  },
  // Qi knows only the settings of the rest.
  {
    name: "package scripts",
    commands: [],
    settings: [".npmrc", ".yarnrc*", "bunfig.toml"],
    keys: { "package.json": ["scripts", "config"] },
  },
  {
    name: "other runners",
    commands: [],
    settings: ["{playwright,cypress,ava}.config.*", "{karma.conf.*,.rspec,phpunit.xml*}"],
    keys: { "package.json": ["ava"] },
  },
  {
    name: "coverage tools",
    commands: [],
    settings: ["{.nycrc*,.c8rc*,.coveragerc}"],
    keys: { "package.json": ["nyc", "c8"], "pyproject.toml": ["tool.coverage"] },
    suppression: /\/\*\s*(?:istanbul|c8|v8) ignore\b.*?\*\/|#\s*pragma: no cover/,
  },
];

const STRICTNESS_OPTIONS = `
  strict alwaysStrict strictNullChecks strictFunctionTypes strictBindCallApply strictPropertyInitialization
  strictBuiltinIteratorReturn useUnknownInCatchVariables exactOptionalPropertyTypes noImplicitAny noImplicitThis
  noImplicitReturns noImplicitOverride noUnusedLocals noUnusedParameters noFallthroughCasesInSwitch
  noUncheckedIndexedAccess noPropertyAccessFromIndexSignature allowUnreachableCode allowUnusedLabels checkJs noCheck
  skipLibCheck listFilesOnly`
  .trim()
  .split(/\s+/);

const LINTERS: Omit<CheckTool, "kind">[] = [
  {
    name: "TypeScript",
    commands: ["tsc", "vue-tsc", "tsgo"],
    keys: {
      "tsconfig.json": [
        ...["extends", "files", "include", "exclude", "references"],
        ...STRICTNESS_OPTIONS.map((option) => `compilerOptions.${option}`),
      ],
    },
    suppression:
      /\/\/\/?\s*@ts-(?:ignore|nocheck|expect-error)\b.*|\/\*+\s*@ts-(?:ignore|nocheck|expect-error)\b.*?\*\//,
  },
  {
    name: "ESLint",
    commands: ["eslint", "oxlint", "standard", "xo"],
    settings: ["{eslint.config.*,.eslintrc*,.eslintignore,eslint-suppressions.json,.oxlintrc.json}"],
    keys: { "package.json": ["eslintConfig", "eslintIgnore", "standard", "xo"] },
    suppression: /\/\/\s*(?:es|ox)lint-disable.*|\/\*\s*(?:(?:es|ox)lint-disable|eslint\s|globals?\s).*?\*\//,
  },
  {
    name: "Biome",
    commands: ["biome"],
    settings: ["biome.json{,c}"],
    suppression: /\/\/\s*biome-ignore.*|\/\*\s*biome-ignore.*?\*\//,
  },
  {
    name: "Prettier",
    commands: ["prettier"],
    settings: ["{.prettierrc*,.prettierignore,prettier.config.*}"],
    keys: { "package.json": ["prettier"] },
    suppression: /\/\/\s*prettier-ignore.*/,
  },
  {
    name: "Ruff and Flake8",
    commands: ["ruff", "flake8", "pyflakes", "pycodestyle"],
    settings: ["{ruff.toml,.ruff.toml,.flake8}"],
    keys: { "pyproject.toml": ["tool.ruff", "tool.flake8"] },
    suppression: /#\s*(?:(?:ruff|flake8):\s*)?noqa\b.*|#\s*ruff:\s*(?:disable|ignore|file-ignore)\b.*/i,
  },
  {
    name: "Python's type checkers",
    commands: ["mypy", "pyright", "basedpyright", "ty check"],
    settings: ["{mypy.ini,.mypy.ini,pyrightconfig.json,ty.toml}"],
    keys: { "pyproject.toml": ["tool.mypy", "tool.pyright", "tool.basedpyright", "tool.ty"] },
    suppression: /#\s*(?:(?:type|ty):\s*ignore\b|mypy:|pyright:).*/,
  },
  {
    name: "Pylint",
    commands: ["pylint"],
    settings: ["{pylintrc,.pylintrc}"],
    keys: { "pyproject.toml": ["tool.pylint"] },
    suppression: /#\s*pylint:\s*(?:disable|skip-file).*/,
  },
  {
    name: "Black",
    commands: ["black", "isort"],
    keys: { "pyproject.toml": ["tool.black", "tool.isort"] },
    suppression: /#\s*(?:fmt:\s*(?:off|skip)|isort:\s*(?:off|skip)).*/,
  },
  {
    name: "Go's linters",
    commands: ["go vet", "gofmt", "golangci-lint", "staticcheck"],
    settings: ["{.golangci.*,staticcheck.conf}"],
    suppression: /\/\/\s*(?:nolint\b|lint:(?:file-)?ignore\b).*/,
  },
  {
    name: "Clippy",
    commands: ["cargo clippy", "cargo check", "cargo fmt", "rustfmt"],
    settings: ["{clippy,.clippy,rustfmt,.rustfmt}.toml"],
    keys: { "Cargo.toml": ["lints", "workspace.lints"] },
    suppression: /#!?\[(?:allow|expect)\([^\]]*\)\]|#\[rustfmt::skip\]/,
  },
  {
    name: "Checkstyle",
    commands: ["checkstyle"],
    settings: ["*{checkstyle,spotbugs,pmd}*.xml"],
    suppression: /@SuppressWarnings\([^)]*\)|\/\/\s*(?:NOPMD|CHECKSTYLE:\s*OFF).*/,
  },
  {
    name: "Clang-Tidy",
    commands: ["clang-tidy", "clang-format", "cppcheck"],
    settings: [".clang-{tidy,format}"],
    suppression: /\/\/\s*(?:NOLINT|cppcheck-suppress).*/,
  },
  {
    name: "ShellCheck",
    commands: ["shellcheck"],
    settings: [".shellcheckrc"],
    suppression: /#\s*shellcheck disable.*/,
  },
  {
    name: "RuboCop",
    commands: ["rubocop"],
    settings: [".rubocop*.yml"],
    suppression: /#\s*rubocop:(?:disable|todo).*/,
  },
  { name: "syntax checks", commands: ["node --check", "node -c", "bash -n", "sh -n", "py_compile", "compileall"] },
];

export const CHECK_TOOLS: readonly CheckTool[] = [
  ...RUNNERS.map((tool): CheckTool => ({ ...tool, kind: "runner" })),
  ...LINTERS.map((tool): CheckTool => ({ ...tool, kind: "linter" })),
];
