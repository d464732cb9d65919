package packages

import (
	"os/exec"
	"testing"
)

func TestScriptsParse(t *testing.T) {
	for _, script := range []string{installScript, repositoryScript, discardScript, locksScript} {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", script).CombinedOutput(); err != nil {
			t.Errorf("%.60s: %v: %s", script, err, out)
		}
	}
}
