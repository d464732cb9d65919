package kubeadm

import (
	"os/exec"
	"testing"
)

func TestScriptsParse(t *testing.T) {
	for _, script := range []string{renderScript, setupScript} {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", script).CombinedOutput(); err != nil {
			t.Errorf("%.60s: %v: %s", script, err, out)
		}
	}
}
