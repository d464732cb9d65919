package remote

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"
)

// logger writes whole lines for concurrent hosts.
type logger struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *logger) write(destination, mark string, text []byte) {
	if l.out == nil || len(text) == 0 {
		return
	}
	prefix := fmt.Sprintf("%s %s %s ", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), destination, mark)
	var lines bytes.Buffer
	for line := range bytes.Lines(text) {
		lines.WriteString(prefix)
		lines.Write(bytes.TrimRight(line, "\r\n"))
		lines.WriteByte('\n')
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.out.Write(lines.Bytes()) // a full disk here must not fail a step on the host
}

func (h *Host) logCommand(args []string) {
	h.pool.log.write(h.target.Destination, "$", []byte(describe(args)))
}

func (h *Host) logOutput(output []byte) { h.pool.log.write(h.target.Destination, "|", output) }

func (h *Host) logf(format string, args ...any) {
	h.pool.log.write(h.target.Destination, "#", fmt.Appendf(nil, format, args...))
}
