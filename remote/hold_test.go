package remote

import (
	"strings"
	"testing"
)

func TestHeldProgramEndsWithItsCallerOrConnection(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	w := s.wire()
	h := s.pool().Host(Target{Destination: w.address})
	hold := func(file string) *Held {
		held, err := h.Hold(t.Context(), "sh", "-c", `echo ready; cat; echo ended >"$0"`, s.path(file))
		must(t, err)
		equal(t, []string{held.Said, s.read(file)}, []string{"ready", ""})
		return held
	}
	hold("first").End(t.Context())
	equal(t, s.read("first"), "ended\n")

	if _, err := h.Hold(t.Context(), "sh", "-c", "echo no way >&2"); err == nil || !strings.HasSuffix(err.Error(), ": no way") {
		t.Errorf("got %v", err)
	}

	hold("second")
	w.cut()
	eventually(t, "it has ended", func() bool { return s.read("second") != "" })
}
