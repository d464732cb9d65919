package playbooks_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

var update = flag.Bool("update", false, "rewrite the transcripts' expected plans")

const (
	transcriptDir = "../testdata/transcripts/"
	// expected starts each line of a command's output.
	expected = "| "
)

// TestTranscripts plays the scripts that testdata/README.md describes.
func TestTranscripts(t *testing.T) {
	for _, file := range must(filepath.Glob(transcriptDir + "*.txt")) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want := string(must(os.ReadFile(file)))
			s := script{t: t}
			var got strings.Builder
			for line := range strings.Lines(want) {
				if strings.HasPrefix(line, expected) {
					continue
				}
				got.WriteString(line)
				for output := range strings.Lines(s.play(strings.TrimSpace(line))) {
					got.WriteString(expected + output)
				}
			}
			if *update {
				check(os.WriteFile(file, []byte(got.String()), 0o644))
			} else if diff := plan.Diff(file, want, got.String()); diff != "" {
				t.Errorf("%sIf the new plan is right, run: go test ./playbooks -update", diff)
			}
		})
	}
}

type script struct {
	t *testing.T
	*world
	dir  string
	file map[string]any
}

func (s *script) play(line string) (output string) {
	verb, rest, _ := strings.Cut(line, " ")
	target, value, _ := strings.Cut(rest, " ")
	if output, known := s.playRecovery(verb, rest); known {
		return output
	}
	switch verb {
	case "", "#":
	case "start":
		s.start(rest)
	case "file":
		patch(&s.file, rest)
		s.load()
	case "write":
		check(os.MkdirAll(filepath.Dir(filepath.Join(s.dir, target)), 0o755))
		check(os.WriteFile(filepath.Join(s.dir, target), []byte(value), 0o644))
	case "at":
		s.setVersion(spec.VersionOf(target), strings.Fields(value)...)
	case "host":
		for name := range strings.SplitSeq(strings.Replace(target, "all", "h11,h12,h13,h21,h22,h23", 1), ",") {
			patch(s.host(name), value)
		}
	case "node":
		for name := range strings.SplitSeq(target, ",") {
			s.editNode(name, func(n *nodes.Node) { patch(n, value) })
		}
	case "api":
		if s.apiDown = rest == "down"; !s.apiDown {
			patch(s.api, rest)
		}
	case "expiry":
		s.expiry(target, value)
	case "pods":
		patch(&s.pods, rest)
	case "health":
		patch(&s.health, rest)
	case "networks":
		patch(&s.networks, rest)
	case "indexes":
		patch(&s.indexes, rest)
	case "wipe":
		s.wipe(target)
	case "command":
		s.playbook = map[string]playbooks.Playbook{"reboot": playbooks.Reboot(value == "--if-required"), "reset": playbooks.Reset, "certs": certsCommand(value)}[target]
	case "status", "vitals", "offline":
		return s.examine(verb, target, value)
	case "plan", "refusals", "apply", "disruptions":
		return s.command(verb, strings.Fields(rest))
	default:
		s.t.Fatalf("unknown command %q", line)
	}
	return ""
}

func (s *script) start(facts string) {
	s.dir, s.file, s.world = s.t.TempDir(), nil, newWorld(s.t, labFile())
	check(yaml.Unmarshal(must(os.ReadFile(factsDir+"kedge.yaml")), &s.file))
	for i, number := range []int{11, 12, 13, 21, 22, 23} {
		switch facts {
		case "blank":
			*s.host(nameOf(number)) = copyOf(blank().Hosts[i])
		case "running":
			s.addNode(number, number)
		default:
			s.t.Fatalf("no facts are named %q", facts)
		}
	}
}

func (s *script) load() {
	file := filepath.Join(s.dir, "kedge.yaml")
	check(os.WriteFile(file, must(yaml.Marshal(s.file)), 0o644))
	var err error
	if s.want, err = spec.Load(file); err != nil {
		s.t.Fatal(err)
	}
}

// patch applies a JSON merge patch, written as YAML.
func patch[T any](target *T, text string) {
	var changes any
	check(yaml.Unmarshal([]byte(text), &changes))
	var patched T
	check(yaml.UnmarshalStrict(must(yaml.Marshal(merge(copyOf[any](*target), changes))), &patched))
	*target = patched
}

func merge(old, changes any) any {
	table, ok := changes.(map[string]any)
	if !ok {
		return changes
	}
	merged, ok := old.(map[string]any)
	if !ok {
		merged = map[string]any{}
	}
	for key, value := range table {
		if merged[key] = merge(merged[key], value); value == nil {
			delete(merged, key)
		}
	}
	return merged
}

func (s *script) command(verb string, args []string) string {
	var opts playbooks.Options
	flags := flag.NewFlagSet(verb, flag.PanicOnError)
	flags.Func("allow", "", func(value string) error { opts.Allow = append(opts.Allow, value); return nil })
	flags.Func("limit", "", func(value string) error { opts.Limit = append(opts.Limit, value); return nil })
	flags.BoolVar(&opts.Partial, "partial", false, "")
	diffs, inside, after := flags.Bool("diff", false, ""), flags.String("kill-in", "", ""), flags.String("kill-after", "", "")
	check(flags.Parse(args))

	result := s.plan(opts)
	switch {
	case verb == "disruptions":
		return cmp.Or(strings.Join(playbooks.Disruptions(result.Plan, s.facts()), "\n"), "none") + "\n"
	case verb == "plan":
		return render(result, *diffs)
	case len(result.Refusals) > 0 && verb == "refusals":
		return render(result, false)
	case len(result.Refusals) > 0:
		s.t.Fatalf("apply is refused: %v", result.Refusals)
	case verb == "refusals":
		return "none\n"
	}
	for at := range s.run(result.Plan) {
		if where := at.host + ":" + at.step; where == *inside || where == *after && !at.inside {
			return ""
		}
	}
	if *inside+*after != "" {
		s.t.Fatalf("the plan has no step %s", *inside+*after)
	}
	return ""
}

// render gives a plan as compact text, or only its refusals if it has any.
func render(result playbooks.Result, diffs bool) string {
	var out strings.Builder
	problems := func(kind string, problems []plan.Problem) {
		for _, p := range problems {
			fmt.Fprintf(&out, "%s %s: %s\n", kind, p.Name, strings.ReplaceAll(p.Error(), "\n", ": "))
			if p.Remedy != "" {
				fmt.Fprintf(&out, "  %s\n", p.Remedy)
			}
			if p.Allow != "" {
				fmt.Fprintf(&out, "  --allow %s\n", p.Allow)
			}
		}
	}
	if problems("refused", result.Refusals); out.Len() > 0 {
		return out.String()
	}
	if result.Empty() {
		out.WriteString("nothing to do\n")
	}
	for _, stage := range result.Stages {
		renderStage(&out, stage, diffs)
	}
	problems("skipped", result.Skipped)
	for _, note := range result.Notes {
		fmt.Fprintf(&out, "note: %s\n", note)
	}
	if result.Continues {
		out.WriteString("continues\n")
	}
	return out.String()
}

// renderStage folds neighbouring hosts that have the same steps, and so keeps their order.
func renderStage(out *strings.Builder, stage plan.Stage, diffs bool) {
	out.WriteString(stage.Name)
	if stage.Window > 0 && len(stage.Tasks) > 1 {
		fmt.Fprintf(out, " (%d at a time)", stage.Window)
	}
	if stage.Overlaps {
		out.WriteString(" (meanwhile)")
	}
	out.WriteString("\n")
	for tasks := stage.Tasks; len(tasks) > 0; {
		text := renderSteps(tasks[0].Steps, diffs)
		var hosts []string
		for ; len(tasks) > 0 && renderSteps(tasks[0].Steps, diffs) == text; tasks = tasks[1:] {
			hosts = append(hosts, tasks[0].Host)
		}
		if slices.Equal(hosts, []string{""}) {
			hosts[0] = "cluster"
		}
		if strings.Count(text, "\n") == 1 {
			text = " " + strings.TrimLeft(text, " ")
		} else {
			text = "\n" + text
		}
		fmt.Fprintf(out, "  %s:%s", strings.Join(hosts, " "), text)
	}
}

func renderSteps(steps []plan.Step, diffs bool) string {
	var out strings.Builder
	for _, step := range steps {
		impact := ""
		if step.Impact.Disrupts() {
			impact = " [" + string(step.Impact) + "]"
		}
		fmt.Fprintf(&out, "    %s%s: %s\n", step.ID, impact, step.Reason)
		for line := range strings.Lines(step.Diff) {
			if diffs {
				out.WriteString("      " + line)
			}
		}
	}
	return out.String()
}
