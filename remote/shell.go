package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// maxOutput limits each stream of a command, and a file that is read whole.
const maxOutput = 64 << 20

var (
	errTooMuch = fmt.Errorf("more than the limit of %d MiB", maxOutput>>20)
	errRetired = fmt.Errorf("%w: the shell takes no more commands", ErrLost)
)

// shell is a root sh that reads commands from its standard input. After each it
// prints a random boundary and the exit status on both output streams.
type shell struct {
	*session
	link     *link
	boundary string
	retired  atomic.Bool

	mu                              sync.Mutex
	toStdin, fromStdout, fromStderr lane
}

// frame is what one command wrote to one stream.
type frame struct {
	output []byte
	status int
}

type reply struct {
	stdout, stderr []byte
	status         int
}

// lane runs jobs in the order in which they were added.
type lane struct{ last *future[[]frame] }

func (l *lane) add(job func() ([]frame, error)) *future[[]frame] {
	before := l.last
	l.last = begin(func() ([]frame, error) {
		if before != nil {
			if <-before.done; before.err != nil {
				return nil, io.ErrUnexpectedEOF
			}
		}
		return job()
	})
	return l.last
}

func (l *link) startShell() (*shell, error) {
	s, err := l.startSession("022", "/bin/sh")
	if err != nil {
		return nil, err
	}
	return &shell{session: s, link: l, boundary: rand.Text()}, nil
}

func (s *shell) alive() bool { return s.session.alive() && !s.retired.Load() }

// run sends pieces of sh code at once, without waiting for earlier callers' replies.
func (s *shell) run(ctx context.Context, sources ...string) ([]reply, error) {
	end := fmt.Sprintf(`s=$?; printf '%[1]s%%03d\n' $s; printf '%[1]s%%03d\n' $s >&2`, s.boundary) + "\n"
	// The first frame takes whatever an earlier command's daemon has printed since.
	input := end + strings.Join(sources, "; "+end) + "; " + end

	s.mu.Lock()
	if s.retired.Load() {
		s.mu.Unlock()
		return nil, errRetired
	}
	s.toStdin.add(func() ([]frame, error) {
		_, err := io.WriteString(s, input)
		return nil, err
	})
	stdout := s.fromStdout.add(func() ([]frame, error) { return s.readFrames(s.stdout, 1+len(sources)) })
	stderr := s.fromStderr.add(func() ([]frame, error) { return s.readFrames(s.stderr, 1+len(sources)) })
	s.mu.Unlock()

	outs, outErr := stdout.wait(ctx)
	errs, errErr := stderr.wait(ctx)
	switch err := cmp.Or(outErr, errErr); {
	case err == nil:
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(outErr, errTooMuch) || errors.Is(errErr, errTooMuch):
		return nil, fmt.Errorf("a command on %s printed %w", s.link.hop.name, errTooMuch)
	default:
		return nil, s.link.broken(ctx, errors.New("the shell ended"))
	}
	replies := make([]reply, len(sources))
	for i := range replies {
		replies[i] = reply{outs[i+1].output, errs[i+1].output, outs[i+1].status}
	}
	return replies, nil
}

func (s *shell) readFrames(stream *bufio.Reader, count int) ([]frame, error) {
	frames := make([]frame, count)
	for i := range frames {
		var err error
		if frames[i], err = readFrame(stream, s.boundary); err != nil {
			s.retired.Store(true)
			_ = s.Close()
			return nil, err
		}
	}
	return frames, nil
}

func readFrame(stream *bufio.Reader, boundary string) (frame, error) {
	trailer := len(boundary) + len("000\n")
	var text []byte
	for {
		line, err := stream.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return frame{}, err
		}
		text = append(text, line...)
		size := len(text) - trailer
		if size > maxOutput {
			return frame{}, errTooMuch
		}
		if err == nil && size >= 0 && bytes.HasPrefix(text[size:], []byte(boundary)) {
			status, err := strconv.Atoi(string(text[size+len(boundary) : len(text)-1]))
			return frame{text[:size:size], status}, err
		}
	}
}

// retire gives new callers another shell. This one finishes what it was sent, and then ends.
func (s *shell) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired.Store(true)
	s.toStdin.add(func() ([]frame, error) { return nil, s.CloseWrite() })
}
