import { edit, write } from "../support/model.ts";
import { testProject } from "./driver.ts";
import { BUG, PRINT_VERSION, PROGRAM_PRINTS, SOURCES } from "./java.ts";

const POM = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>invalid.example</groupId>
  <artifactId>sums</artifactId>
  <version>1.0.0</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.commons</groupId>
      <artifactId>commons-lang3</artifactId>
      <version>3.17.0</version>
    </dependency>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
`;

const NEW_DEPENDENCY = `    <dependency>
      <groupId>com.github.zafarkhaja</groupId>
      <artifactId>java-semver</artifactId>
      <version>0.10.2</version>
    </dependency>
`;

const NEW_TEST = `package sums;

public class VersionTest {
    @org.junit.Test
    public void printsTheNextVersion() {
        ${PRINT_VERSION}
    }
}
`;

testProject({
  name: "Maven",
  needs: ["mvn --version", "javac --version"],
  files: { ".gitignore": "target/\n", "pom.xml": POM, ...SOURCES },
  setUp: ["mvn -B test-compile"],
  caches: [".m2/repository"],
  check: "mvn -B test",
  ...BUG,
  // Maven fetches what the POM names as part of any build, so it has no command to add or to sync.
  dependency: {
    add: [
      edit("pom.xml", "  </dependencies>", `${NEW_DEPENDENCY}  </dependencies>`),
      write("src/test/java/sums/VersionTest.java", NEW_TEST),
    ],
    use: { command: "mvn -B test -Dtest=VersionTest", prints: PROGRAM_PRINTS },
  },
});
