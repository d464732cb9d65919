package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rivo/uniseg"
)

// clean spells out whatever a terminal would obey, or that reorders text, so
// that a host can neither forge nor hide a line.
func clean(text string) string {
	var out strings.Builder
	for _, r := range text { // a byte that is not UTF-8 comes as U+FFFD
		switch {
		case r == '\t':
			out.WriteString("    ")
		case unicode.IsGraphic(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// splitLines gives the clean lines of a text.
func splitLines(text string) []string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = clean(strings.TrimSuffix(line, "\r"))
	}
	return lines
}

func oneLine(text string) string { return strings.Join(splitLines(text), " ") }

func width(text string) int { return uniseg.StringWidth(text) }

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-width(text), 0))
}

// truncate cuts clean text to fit, and marks the cut.
func truncate(text string, columns int) string {
	if width(text) <= columns {
		return text
	}
	if columns < 1 {
		return ""
	}
	end := 0
	for letters := uniseg.NewGraphemes(text); letters.Next(); {
		if columns -= letters.Width(); columns < 1 {
			break
		}
		_, end = letters.Positions()
	}
	return text[:end] + "…"
}

// wrap breaks a line at spaces. A longer word stays whole, so that a path or a URL can be copied.
func wrap(line string, columns int) []string {
	var lines []string
	current, used := "", 0
	for _, word := range strings.SplitAfter(line, " ") {
		if used+width(strings.TrimSuffix(word, " ")) > columns && strings.TrimSpace(current) != "" {
			lines = append(lines, strings.TrimRight(current, " "))
			current, used = "", 0
		}
		current, used = current+word, used+width(word)
	}
	return append(lines, current)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// duration gives 0.4s, 12s or 3m05s.
func duration(d time.Duration) string {
	seconds := int(d.Seconds())
	switch {
	case seconds < 10:
		return fmt.Sprintf("%.1fs", max(d, 0).Truncate(100*time.Millisecond).Seconds())
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	default:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	}
}

// hostLabel names the cluster where a task has no host.
func hostLabel(host string) string {
	if host == "" {
		return "cluster"
	}
	return host
}
