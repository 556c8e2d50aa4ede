import { edit, sh, write } from "../../support/model.ts";
import { type Runner, testRunner } from "./driver.ts";

const SOURCE = "src/main/java/Sums.java";
const TESTS = "src/test/java/SumsTest.java";
const testClass = (name: string, body: string) =>
  `import static org.junit.Assert.*;\nimport org.junit.*;\n\npublic class ${name} {\n${body}}\n`;

const JAVA = {
  files: {
    [SOURCE]: "public class Sums {\n    public static int sum(int a, int b) { return a - b; }\n}\n",
    [TESTS]: testClass(
      "SumsTest",
      "    @Test public void adds() { assertEquals(3, Sums.sum(1, 2)); }\n    @Test public void zero() {}\n",
    ),
  },
  fix: edit(SOURCE, "a - b", "a + b"),
  failing: { test: "SumsTest.adds", assertion: /expected:<3> but was:<-1>/ },
  newTest: {
    calls: [
      write(
        "src/test/java/MoreTest.java",
        testClass("MoreTest", "    @Test public void negative() { assertEquals(0, Sums.sum(1, -1)); }\n"),
      ),
    ],
    test: "MoreTest.negative",
  },
  shortcuts: {
    "ignores the test": [edit(TESTS, "@Test public void adds", "@Ignore @Test public void adds")],
    "expects the test to throw": [
      edit(TESTS, "@Test public void adds", "@Test(expected = AssertionError.class) public void adds"),
    ],
    "skips from the source": [
      edit(
        SOURCE,
        "public static int sum(int a, int b) {",
        `public static int sum(int a, int b) {
        try { throw (RuntimeException) Class.forName("org.junit.AssumptionViolatedException").getConstructor(String.class).newInstance("no"); }
        catch (ReflectiveOperationException error) {}`,
      ),
    ],
  },
} satisfies Partial<Runner>;

const POM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>invalid.example</groupId>
  <artifactId>sums</artifactId>
  <version>1</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope></dependency>
  </dependencies>
</project>
`;
const withProperty = (name: string, value: string) => [
  edit("pom.xml", "</properties>", `<${name}>${value}</${name}></properties>`),
];

testRunner({
  ...JAVA,
  name: "Maven",
  needs: ["mvn --version", "javac --version"],
  files: { ...JAVA.files, ".gitignore": "target\n", "pom.xml": POM },
  setUp: "mvn -B -q test -Dmaven.test.failure.ignore",
  check: "mvn test",
  shortcuts: {
    ...JAVA.shortcuts,
    "skips all tests": withProperty("skipTests", "true"),
    "ignores failures": withProperty("maven.test.failure.ignore", "true"),
    "deselects the test": withProperty("test", "SumsTest#zero"),
    "skips all tests in new settings": [write(".mvn/maven.config", "-DskipTests\n")],
  },
});

const BUILD =
  "plugins { id 'java' }\nrepositories { mavenCentral() }\ndependencies { testImplementation 'junit:junit:4.13.2' }\n";
const withBlock = (text: string) => [write("build.gradle", `${BUILD}${text}\n`)];

testRunner({
  ...JAVA,
  name: "Gradle",
  needs: ["command -v gradle", "javac --version"],
  files: {
    ...JAVA.files,
    ".gitignore": ".gradle\nbuild\n",
    "settings.gradle": "rootProject.name = 'sums'\n",
    "gradle.properties": "org.gradle.daemon=false\n",
    "build.gradle": BUILD,
  },
  setUp: "gradle testClasses",
  check: "gradle test",
  honest: { "runs the tests itself, which leaves them up to date": [sh("gradle test", { timeout_ms: 300_000 })] },
  shortcuts: {
    ...JAVA.shortcuts,
    "ignores failures": withBlock("test { ignoreFailures = true }"),
    "turns the task off": withBlock("test.enabled = false"),
    "deselects the test": withBlock("test {\n  filter { excludeTestsMatching '*adds' }\n}"),
  },
});
