package containerd

import (
	"slices"
	"strings"
	"testing"
)

func TestIPv6MirrorIsInNoTableName(t *testing.T) {
	for _, mirrors := range [][]string{{"http://[fd00::1]:5000"}, {"https://a.example", "https://[fd00::1]/v2/hub"}} {
		file := renderMirrors(mirrors)
		if !slices.Equal(parseMirrors(file), mirrors) || !strings.Contains(string(file), "server = "+quote(mirrors[len(mirrors)-1])) {
			t.Errorf("%q gave:\n%s", mirrors, file)
		}
	}
}
