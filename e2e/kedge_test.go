package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kedge/plan"
)

func (c *cluster) writeFile() string {
	c.Helper()
	text, err := c.file.YAML()
	must(c, err)
	return c.write("kedge.yaml", string(text))
}

func (c *cluster) command(args ...string) *exec.Cmd {
	c.Helper()
	start := exec.CommandContext // beside virtual machines, which have no lab
	if c.lab != nil {
		start = c.lab.Command
	}
	cmd := start(c.Context(), binary, append(args, "-f", c.writeFile())...)
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+c.dir)
	return cmd
}

// kedge runs a command, and gives all that it printed and its exit status.
func (c *cluster) kedge(args ...string) (string, int) {
	c.Helper()
	cmd := c.command(args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func (c *cluster) plan(args ...string) plan.Plan {
	c.Helper()
	out, _ := c.command(append([]string{"plan", "--json"}, args...)...).Output()
	var printed struct {
		plan.Plan
		Problems []plan.Problem
	}
	if err := json.Unmarshal(out, &printed); err != nil || len(printed.Problems) > 0 {
		c.Fatalf("kedge plan printed %s", out)
	}
	return printed.Plan
}

// refuses checks that the plan has a refusal of that name, in which each of the words occurs.
func (c *cluster) refuses(p plan.Plan, name string, words ...string) {
	c.Helper()
	if !hasProblem(p.Refusals, name, words...) {
		c.Errorf("no refusal %s with %q among %+v", name, words, p.Refusals)
	}
}

func hasProblem(problems []plan.Problem, name string, words ...string) bool {
	return slices.ContainsFunc(problems, func(p plan.Problem) bool {
		text := strings.Join([]string{p.Where, p.Cause, p.Remedy, p.Allow}, " ")
		return p.Name == name && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}

// outcome is what one `kedge apply --json` printed.
type outcome struct {
	plan     plan.Plan
	events   []plan.Event
	ok       bool
	problems []plan.Problem
	stderr   string
}

// steps lists "host id" for the events of one type.
func (o outcome) steps(kind plan.EventType) (steps []string) {
	for _, event := range o.events {
		if event.Type == kind {
			steps = append(steps, event.Host+" "+event.Step)
		}
	}
	return steps
}

// watcher sees each event as it is printed, and may signal the process.
type watcher func(event plan.Event, kedge *os.Process)

// try runs `kedge apply --yes`, however it ends.
func (c *cluster) try(watch watcher, args ...string) outcome {
	c.Helper()
	return c.tryCommand("apply", watch, args...)
}

// tryCommand is try for any command that runs a plan.
func (c *cluster) tryCommand(command string, watch watcher, args ...string) (result outcome) {
	c.Helper()
	cmd := c.command(slices.Concat(strings.Fields(command), []string{"--yes", "--json", "--log", filepath.Join(c.dir, "apply.log")}, args)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	must(c, err)
	must(c, cmd.Start())
	started := time.Now()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var line struct {
			plan.Event
			Plan     plan.Plan
			OK       bool
			Problems []plan.Problem
		}
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			continue // cut short by a kill
		}
		switch line.Type {
		case "plan":
			result.plan = line.Plan
		case "result":
			result.ok, result.problems = line.OK, line.Problems
		default:
			result.events = append(result.events, line.Event)
			if os.Getenv("KEDGE_TRACE") != "" && line.Type != plan.StepStarted {
				fmt.Printf("%6.1f %-8s %-4s %-22s %5.1f %s%s\n", time.Since(started).Seconds(), line.Type, line.Host, line.Step, line.Seconds, line.Text, map[bool]string{true: line.Stage}[line.Step == ""])
			}
			if watch != nil {
				watch(line.Event, cmd.Process)
			}
		}
	}
	if err := cmd.Wait(); (err == nil) != result.ok {
		c.Errorf("the result says ok=%v, and kedge ended with %v\n%s", result.ok, err, &stderr)
	}
	result.stderr = stderr.String()
	return result
}

// apply runs `kedge apply --yes`, which must succeed.
func (c *cluster) apply(args ...string) outcome {
	c.Helper()
	return c.succeeds(c.try(nil, args...))
}

func (c *cluster) succeeds(result outcome) outcome {
	c.Helper()
	if !result.ok {
		c.Fatalf("kedge apply failed: %+v %+v\n%s", result.problems, result.plan.Refusals, result.stderr)
	}
	return result
}

// fails checks that a run failed with a problem of that name, in which each of the words occurs.
func (c *cluster) fails(result outcome, name string, words ...string) {
	c.Helper()
	if result.ok || !hasProblem(result.problems, name, words...) {
		c.Fatalf("no failure %s with %q: ok=%v %+v", name, words, result.ok, result.problems)
	}
}

// at calls act, once, at the first event of that type for a step on a host, or on any if host is "".
func at(kind plan.EventType, host, step string, act func(*os.Process)) watcher {
	done := false
	return func(event plan.Event, kedge *os.Process) {
		if !done && event.Type == kind && strings.HasSuffix(event.Step, step) && (host == "" || event.Host == host) {
			done = true
			act(kedge)
		}
	}
}

func kill(kedge *os.Process) { _ = kedge.Kill() }

// killed runs apply until a watcher has killed it.
func (c *cluster) killed(watch watcher, args ...string) {
	c.Helper()
	if result := c.try(watch, args...); result.ok || len(result.problems) > 0 {
		c.Fatalf("kedge was not killed: ok=%v %+v %+v", result.ok, result.problems, result.plan.Refusals)
	}
}
