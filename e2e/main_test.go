package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"kedge/lab"
)

// binary is the kedge under test, built once for the package.
var binary string

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if file := os.Getenv(observeVariable); file != "" {
		if err := printFacts(file); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}
	if err := lab.CheckMachine(); err != nil {
		fmt.Println("The lab tests are left out:", err)
		if os.Getenv("CI") != "" {
			return 1
		}
		return 0
	}
	dir, err := os.MkdirTemp("", "kedge-e2e")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "kedge")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "../cmd/kedge").CombinedOutput(); err != nil {
		fmt.Printf("%v\n%s", err, out)
		return 1
	}
	return m.Run()
}

// inSuite skips a test unless KEDGE_SUITE is the given one. The tests that CI runs are in "".
func inSuite(t *testing.T, suite string) {
	t.Helper()
	if os.Getenv("KEDGE_SUITE") != suite {
		t.Skipf("belongs to `make %s`", map[bool]string{true: "test", false: suite}[suite == ""])
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
