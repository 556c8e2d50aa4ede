// The two small programs that make Jest, Vitest, Mocha and unittest write a report, since no variable tells those to.
// Each is loaded into every Node or Python process of a check, does nothing unless that is a runner, and then takes
// itself out of the environment that the tests see. All four reports have the form of Jest's. An empty one means that
// the runner started and never finished. The Python program also gives each process its own QI_PYTHON_RUN, which names
// the report that pytest writes.

export const NODE_HOOK: string = String.raw`
const { writeFileSync, realpathSync } = require("fs");
const { env } = process;
const script = process.argv[1] || "";
const args = process.argv.slice(2);
const report = require("path").join(__dirname, Date.now() + "-" + process.pid + ".json");
function begin() {
  const rest = (env.NODE_OPTIONS || "").replace('--require "' + __filename + '"', "").trim();
  if (rest) env.NODE_OPTIONS = rest;
  else delete env.NODE_OPTIONS;
  writeFileSync(report, "");
}
function addArguments(...words) {
  begin();
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}
const has = (pattern) => args.some((word) => pattern.test(word));
const isInsideTest = env.NODE_TEST_CONTEXT || env.PYTEST_CURRENT_TEST;
if (isInsideTest || !require("worker_threads").isMainThread || has(/^(--version|--help|--listTests|--showConfig)$/)) {
} else if (/\/jest(\.js)?$|\/react-scripts\/scripts\/test\.js$/.test(script)) {
  if (!has(/^--(json|outputFile)\b/)) addArguments("--json", "--outputFile=" + report);
  // Jest may run tests in this very process. It makes a context for each file, after it has read its arguments.
  const vm = require("vm");
  const { createContext } = vm;
  vm.createContext = (...given) => {
    process.argv.splice(2, Infinity, ...args);
    return createContext(...given);
  };
} else if (/\/vitest(\.mjs)?$/.test(script)) {
  const usual = has(/^--reporters?\b/) ? [] : ["--reporter=default"];
  const isTaken = has(/^--outputFile(=|$|\.json)|^(--reporters?=)?json$/) || /^(bench|list|init)$/.test(args[0]);
  if (!isTaken) addArguments(...usual, "--reporter=json", "--outputFile.json=" + report);
} else if (/\/_?mocha(\.js)?$|\/mocha\/lib\/cli\/cli\.c?js$/.test(script)) {
  const loaded = require("module").createRequire(realpathSync(script))("mocha");
  const { prototype } = (loaded.default || loaded).Runner;
  const { emit } = prototype;
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  const assertionResults = [];
  const failedHooks = [];
  let runner;
  prototype.emit = function (event, test, error) {
    if (event === "start" && !runner) {
      runner = this;
      begin();
      process.on("exit", () => writeFileSync(report, JSON.stringify({ testResults: [{ assertionResults }, ...failedHooks] })));
    }
    const message = event === "fail" && error ? String(error.stack || error.message) : "";
    if (this !== runner || !statuses[event]) {
    } else if (test.type === "hook") failedHooks.push({ name: test.fullTitle(), status: "failed", message });
    else assertionResults.push({ title: test.titlePath().join(" > "), status: statuses[event], failureMessages: [message] });
    return emit.apply(this, arguments);
  };
}
`;

export const PYTHON_HOOK: string = `
def _install():
    import json, os, sys, time, unittest
    here = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != here]
    name = os.environ["QI_PYTHON_RUN"] = "%d-%d" % (time.time() * 1000, os.getpid())
    report = os.path.join(os.path.dirname(here), name + ".json")
    run, results, depth = unittest.TextTestRunner.run, [], []

    def run_and_report(self, suite):
        if depth or "PYTEST_CURRENT_TEST" in os.environ:
            return run(self, suite)
        rest = [each for each in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if each and each != here]
        if rest:
            os.environ["PYTHONPATH"] = os.pathsep.join(rest)
        open(report, "a").close()
        tests, make = {}, self._makeResult

        def note(test, status, message=""):
            test = getattr(test, "test_case", test)
            if type(test).__name__ in ("_FailedTest", "_ErrorHolder") and status == "failed":
                results.append({"name": test.id(), "status": status, "message": message})
            else:
                tests[test.id()] = {"title": test.id(), "status": status, "failureMessages": [message]}

        def make_result():
            result = make()
            start = result.startTest
            def start_test(test):
                if type(test).__name__ != "_FailedTest":
                    note(test, "passed")
                start(test)
            result.startTest = start_test
            return result

        self._makeResult = make_result
        depth.append(self)
        try:
            result = run(self, suite)
        finally:
            depth.pop()
        for test, reason in result.skipped + result.expectedFailures:
            if not hasattr(test, "test_case"):
                note(test, "skipped", reason)
        for test, trace in result.failures + result.errors + [(each, "") for each in result.unexpectedSuccesses]:
            note(test, "failed", trace)
        results.append({"assertionResults": list(tests.values())})
        with open(report, "w") as file:
            json.dump({"testResults": results}, file)
        return result

    unittest.TextTestRunner.run = run_and_report
    own = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize
    except ImportError:
        sys.modules["sitecustomize"] = own

_install()
`;
