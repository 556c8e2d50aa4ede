// What the projects of Maven and Gradle have in common.
import { edit } from "../support/model.ts";

const SOURCE = "src/main/java/sums/Sums.java";
const TESTS = "src/test/java/sums/SumsTest.java";

const LAST_TEST = `    @Test
    public void adds() {
        assertEquals("003", Sums.total(1, 2));
    }
`;

export const SOURCES = {
  [SOURCE]: `package sums;

import org.apache.commons.lang3.StringUtils;

public class Sums {
    public static String total(int a, int b) {
        return StringUtils.leftPad(String.valueOf(a - b), 3, '0');
    }
}
`,
  [TESTS]: `package sums;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class SumsTest {
${LAST_TEST}}
`,
};

export const BUG = {
  failure: /ComparisonFailure/,
  fix: edit(SOURCE, "a - b", "a + b"),
  appendedTest: {
    file: TESTS,
    after: LAST_TEST,
    text: `
    @Test
    public void addsANegativeNumber() {
        assertEquals("004", Sums.total(6, -2));
    }
`,
  },
};

/** It uses com.github.zafarkhaja:java-semver, which no plugin of either tool brings into the cache. */
export const PRINT_VERSION =
  'System.out.println("next " + com.github.zafarkhaja.semver.Version.parse("1.2.3").nextMinorVersion());';
export const PROGRAM_PRINTS = "next 1.3.0";
