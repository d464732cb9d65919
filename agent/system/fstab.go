package system

import "strings"

const fstabPath = "/etc/fstab"

// commentSwap puts a # before each entry of type swap, and also returns those entries.
func commentSwap(fstab string) (edited string, entries []string) {
	var out strings.Builder
	for line := range strings.Lines(fstab) {
		if fields := strings.Fields(line); len(fields) >= 3 && fields[2] == "swap" && !strings.HasPrefix(fields[0], "#") {
			entries = append(entries, strings.TrimRight(line, "\r\n"))
			out.WriteString("#")
		}
		out.WriteString(line)
	}
	return out.String(), entries
}
