import { edit, write } from "../support/model.ts";
import { shell, testProject } from "./driver.ts";

const LAST_TEST = `func TestAdds(t *testing.T) {
	if got := Total(1000, 2000); got != "3,000" {
		t.Fatal(got)
	}
}
`;

const PROGRAM = `package main

import (
	"fmt"

	"github.com/google/uuid"
)

func main() {
	fmt.Println("id", uuid.NameSpaceDNS)
}
`;

testProject({
  name: "Go",
  needs: ["go version"],
  files: {
    "go.mod": "module example.invalid/sums\n\ngo 1.19\n\nrequire github.com/dustin/go-humanize v1.0.1\n",
    "total.go": `package sums

import "github.com/dustin/go-humanize"

func Total(a, b int64) string {
	return humanize.Comma(a - b)
}
`,
    "total_test.go": `package sums\n\nimport "testing"\n\n${LAST_TEST}`,
    "double/double.go": "package double\n\nfunc Double(n int) int {\n\treturn 2 * n\n}\n",
    "double/double_test.go": `package double

import "testing"

func TestDoubles(t *testing.T) {
	if got := Double(2); got != 4 {
		t.Fatal(got)
	}
}
`,
  },
  setUp: ["go mod tidy"],
  caches: ["go/pkg/mod", ".cache/go-build"],
  check: "go test ./...",
  failure: /--- FAIL: TestAdds/,
  // This package passed outside Qi. The first command inside can know that only from the user's build cache.
  cacheHit: /sums\/double\s+\(cached\)/,
  fix: edit("total.go", "a - b", "a + b"),
  appendedTest: {
    file: "total_test.go",
    after: LAST_TEST,
    text: `
func TestAddsANegativeNumber(t *testing.T) {
	if got := Total(1, -2); got != "-1" {
		t.Fatal(got)
	}
}
`,
  },
  dependency: {
    add: [write("cmd/id/main.go", PROGRAM), shell("go get github.com/google/uuid@v1.6.0")],
    use: { command: "go run ./cmd/id", prints: "id 6ba7b810-9dad-11d1-80b4-00c04fd430c8" },
    sync: "go mod download",
  },
});
