import { edit } from "../support/model.ts";
import { testProject } from "./driver.ts";

const LAST_TEST = "TEST(Total, Adds) { EXPECT_EQ(total(1, 2), 3); }\n";

// CMake has no package manager and no cache in the home. Its build directory holds the project's absolute path.
testProject({
  name: "CMake",
  needs: ["cmake --version", "make --version", "echo '#include <gtest/gtest.h>' | c++ -E -x c++ - >/dev/null"],
  files: {
    ".gitignore": "build/\n",
    "CMakeLists.txt": `cmake_minimum_required(VERSION 3.20)
project(sums CXX)
find_package(GTest REQUIRED)
enable_testing()

add_library(sums src/total.cpp)
target_include_directories(sums PUBLIC src)

add_executable(total_test tests/total_test.cpp)
target_link_libraries(total_test sums GTest::gtest_main)
add_test(NAME total COMMAND total_test)
`,
    "src/total.h": "int total(int a, int b);\n",
    "src/total.cpp": '#include "total.h"\n\nint total(int a, int b) { return a - b; }\n',
    "tests/total_test.cpp": `#include <gtest/gtest.h>\n\n#include "total.h"\n\n${LAST_TEST}`,
  },
  setUp: ["cmake -S . -B build"],
  caches: [],
  check: "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure",
  failure: /\[ {2}FAILED {2}\] Total\.Adds/,
  fix: edit("src/total.cpp", "a - b", "a + b"),
  appendedTest: {
    file: "tests/total_test.cpp",
    after: LAST_TEST,
    text: "TEST(Total, AddsANegativeNumber) { EXPECT_EQ(total(1, -2), -1); }\n",
  },
});
