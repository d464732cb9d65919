package remote

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrLost is wrapped when an established connection was lost during a call,
	// or cannot be redialled yet. The call may or may not have taken effect.
	ErrLost = errors.New("connection lost")
	// ErrUnreachable is wrapped when the host never answered, as opposed to refusing us.
	ErrUnreachable = errors.New("host unreachable")

	errClosed = errors.New("the SSH connections have been closed")
)

// NameUnreachable names the Error of a host that does not answer.
const NameUnreachable = "unreachable"

// Error says why a host cannot be used.
type Error struct{ Name, Cause, Remedy string }

func (e *Error) Error() string { return e.Cause + "; " + e.Remedy }

// Is makes an error named "unreachable" match ErrUnreachable.
func (e *Error) Is(target error) bool { return target == ErrUnreachable && e.Name == NameUnreachable }

func unreachable(who string, why any) *Error {
	return &Error{
		Name:   NameUnreachable,
		Cause:  fmt.Sprintf("cannot reach %s: %v", who, why),
		Remedy: "check that it is up and that its address and SSH port are right",
	}
}

// isBooting recognises pam_nologin's refusals, which end by themselves.
func isBooting(message string) bool {
	return strings.Contains(message, "System is booting up") || strings.Contains(message, "System is going down")
}

// ExitError is a command's failure. Status is 127 when the program is missing.
type ExitError struct {
	Args   []string
	Status int
	Output string // its end
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("%s: exit status %d", describe(e.Args), e.Status)
	if e.Output == "" {
		return message
	}
	return message + ": " + e.Output
}

// ending returns as much of the end of some output as suits an error message.
func ending(output []byte) string {
	const size = 4096
	output = bytes.TrimSpace(output)
	if len(output) > size {
		output = output[len(output)-size:]
		if _, wholeLines, ok := bytes.Cut(output, []byte("\n")); ok {
			output = wholeLines
		}
	}
	return strings.ToValidUTF8(string(output), "?")
}
