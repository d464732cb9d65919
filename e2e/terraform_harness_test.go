package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// eachTool runs a test with Terraform and with OpenTofu.
func eachTool(t *testing.T, test func(t *testing.T, tool string)) {
	inSuite(t, "terraform")
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool, func(t *testing.T) { test(t, tool) })
	}
}

// module is a root module in a cluster's folder, and one of the two tools.
type module struct {
	*cluster
	tool    string
	vars    map[string]any
	secrets map[string]string
	env     []string
	// said has all that the tool has printed.
	said bytes.Buffer
	// added is how much longer the last command took than kedge's run within it.
	added time.Duration
}

// newModule copies in some files. The tool finds its providers as a user's does, under a home folder, which is its own.
func (c *cluster) newModule(tool string, globs ...string) *module {
	c.Helper()
	tools, home := os.Getenv("KEDGE_TERRAFORM"), c.TempDir()
	must(c, os.Mkdir(filepath.Join(home, ".terraform.d"), 0o755))
	must(c, os.Symlink(filepath.Join(tools, "plugins"), filepath.Join(home, ".terraform.d", "plugins")))
	m := &module{cluster: c, tool: filepath.Join(tools, "bin", tool), vars: map[string]any{}, secrets: map[string]string{}}
	m.env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color"}
	for _, glob := range globs {
		paths, err := filepath.Glob(glob)
		must(c, err)
		for _, path := range paths {
			c.write(filepath.Base(path), read(c, path))
		}
	}
	return m
}

// labModule is testdata/terraform/main.tf, with the test for its cloud.
func (c *cluster) labModule(tool string) *module {
	m := c.newModule(tool, "testdata/terraform/main.tf", "testdata/terraform/cloud.sh")
	story := c.TB
	m.vars["control_planes"] = c.addressesOf(c.controlPlanes...)
	m.vars["cloud"] = c.serve(func(w http.ResponseWriter, r *http.Request) {
		verb, number, _ := strings.Cut(r.URL.Path[1:], "/")
		host, _ := strconv.Atoi(number)
		if verb == "boot" { // a cloud answers before the machine does
			go func() { _ = c.lab.Host(host).Boot(story.Context()) }()
		} else if err := c.lab.Host(host).PowerOff(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	m.ok("init")
	return m
}

func (c *cluster) addressesOf(hosts ...int) (addresses []string) {
	for _, host := range hosts {
		addresses = append(addresses, c.lab.Host(host).Address())
	}
	return addresses
}

// secret gives the provider a secret, and the command too.
func (m *module) secret(name, value string) map[string]any {
	m.secrets[name] = value
	m.Setenv("KEDGE_SECRET_"+name, value)
	return map[string]any{"secret": name}
}

func (m *module) encode(value any) string {
	text, err := json.Marshal(value)
	must(m, err)
	return string(text)
}

func (m *module) prepare(args ...string) *exec.Cmd {
	m.Helper()
	cmd := exec.CommandContext(m.Context(), m.tool, args...)
	if m.lab != nil {
		m.writeFile()
		cmd = m.lab.Command(m.Context(), m.tool, args...)
	}
	m.write("terraform.tfvars.json", m.encode(m.vars))
	cmd.Dir, cmd.Env = m.dir, append(slices.Clone(m.env), "TF_VAR_secrets="+m.encode(m.secrets))
	return cmd
}

// run gives the exit status, and the output with every run of spaces and line breaks as one space, since the tools wrap it.
// meanwhile, if any, is given the process, and a context that ends with it.
func (m *module) run(meanwhile func(context.Context, *os.Process), args ...string) (string, int) {
	m.Helper()
	cmd := m.prepare(args...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	began := time.Now()
	must(m, cmd.Start())
	running, ended := context.WithCancel(m.Context())
	go func() {
		_ = cmd.Wait()
		ended()
	}()
	if meanwhile != nil {
		meanwhile(running, cmd.Process)
	}
	<-running.Done()
	m.said.Write(out.Bytes())
	took := time.Since(began)
	m.added = took - m.ownTime(began)
	m.Logf("%s: status %d after %.1f s, %.1f s of it outside kedge's run", strings.Join(args, " "), cmd.ProcessState.ExitCode(), took.Seconds(), m.added.Seconds())
	if os.Getenv("KEDGE_TRACE") != "" && args[0] != "show" && args[0] != "output" {
		fmt.Println(&out)
	}
	return strings.Join(strings.Fields(out.String()), " "), cmd.ProcessState.ExitCode()
}

// ownTime tells how much of a run kedge itself took, from its first command to its last.
func (m *module) ownTime(since time.Time) time.Duration {
	paths, _ := filepath.Glob(filepath.Join(m.dir, ".terraform/kedge/*.commands"))
	var times []time.Time
	for _, path := range paths {
		for line := range strings.Lines(read(m.cluster, path)) {
			stamp, _, _ := strings.Cut(line, " ")
			if at, err := time.Parse(time.RFC3339, stamp); err == nil && at.After(since) {
				times = append(times, at)
			}
		}
	}
	if len(times) == 0 {
		return 0
	}
	return times[len(times)-1].Sub(times[0])
}

func (m *module) addedLittle(what string, added time.Duration) {
	m.Helper()
	if added > 3*time.Second {
		m.Errorf("%s: the tool adds %s", what, added)
	}
}

// exits checks the status of a command, and that its output has each of the texts.
func (m *module) exits(want int, command string, texts ...string) string {
	m.Helper()
	out, status := m.run(nil, strings.Fields(command)...)
	if status != want {
		m.Fatalf("%s: status %d, and not %d: %s", command, status, want, out)
	}
	for _, text := range texts {
		m.contains(out, text)
	}
	return out
}

func (m *module) ok(command string, texts ...string) string {
	m.Helper()
	return m.exits(0, command, texts...)
}

const applyNow = "apply -auto-approve"

func (m *module) plansNothing() {
	m.Helper()
	m.ok("plan -detailed-exitcode", "No changes.")
}

// signalled runs an apply, and sends it a signal once a script succeeds on a host.
func (m *module) signalled(signal os.Signal, host int, script string) string {
	m.Helper()
	out, status := m.run(func(ctx context.Context, tool *os.Process) {
		if _, err := m.lab.Host(host).Run(ctx, "until "+script+"; do sleep 0.1; done"); err == nil {
			_ = tool.Signal(signal)
		}
	}, strings.Fields(applyNow)...)
	if status == 0 {
		m.Fatalf("the apply ran to its end: %s", out)
	}
	return out
}

// stored is a kedge_cluster in the state file.
type stored struct {
	Status     string
	Attributes struct {
		Endpoint, Version string
		CA                string `json:"ca_certificate"`
		Drift             []string
		Nodes             map[string]struct{ Group, Version string }
		Spec              struct{ Value struct{ Kubernetes string } }
	}
}

// stored is nil if the state has no cluster.
func (m *module) stored() *stored {
	m.Helper()
	var state struct {
		Resources []struct {
			Type      string
			Instances []json.RawMessage
		}
	}
	if text, _ := os.ReadFile(filepath.Join(m.dir, "terraform.tfstate")); len(text) > 0 {
		must(m, json.Unmarshal(text, &state))
	}
	for _, resource := range state.Resources {
		if resource.Type == "kedge_cluster" && len(resource.Instances) > 0 {
			var found stored
			must(m, json.Unmarshal(resource.Instances[0], &found))
			return &found
		}
	}
	return nil
}

func (m *module) plannedOutput(saved, name string) string {
	m.Helper()
	text, err := m.prepare("show", "-json", saved).Output()
	must(m, err)
	var shown struct {
		Changes map[string]struct{ After any } `json:"output_changes"`
	}
	must(m, json.Unmarshal(text, &shown))
	return fmt.Sprint(shown.Changes[name].After)
}

func (m *module) progress() string {
	return read(m.cluster, filepath.Join(m.dir, ".terraform/kedge/lab.log"))
}

// leaksNone searches the tool's output and every file of the module, the insides of saved plans too. It wants to have met each of the named files.
func (m *module) leaksNone(secrets []string, files ...string) {
	m.Helper()
	texts := map[string][]byte{"the output": m.said.Bytes()}
	must(m, filepath.WalkDir(m.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if texts[entry.Name()], err = os.ReadFile(path); err != nil || filepath.Ext(path) != ".plan" {
			return err
		}
		archive, err := zip.OpenReader(path)
		must(m, err)
		for _, file := range archive.File {
			content, err := file.Open()
			must(m, err)
			texts[entry.Name()+"/"+file.Name], err = io.ReadAll(content)
			must(m, err)
		}
		return archive.Close()
	}))
	for _, name := range files {
		m.equal("there is a "+name, len(texts[name]) > 0, true)
	}
	for name, text := range texts {
		for i, secret := range secrets {
			if bytes.Contains(text, []byte(secret)) {
				m.Errorf("%s has secret %d", name, i)
			}
		}
	}
}

// insideOf is a line of a key that no other key has.
func insideOf(pem string) string {
	lines := strings.Split(strings.TrimSpace(pem), "\n")
	return lines[len(lines)/2]
}
