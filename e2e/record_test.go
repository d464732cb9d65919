package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"kedge/controller"
	"kedge/spec"
)

// observeVariable makes the test binary print a cluster file's facts. Only a process on the lab's network can observe.
const observeVariable = "KEDGE_OBSERVE"

// record saves the facts that the planner's transcripts start from, when KEDGE_RECORD is set.
func (c *cluster) record(name string) {
	c.Helper()
	if os.Getenv("KEDGE_RECORD") == "" {
		return
	}
	self, err := os.Executable()
	must(c, err)
	cmd := c.lab.Command(c.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), observeVariable+"="+c.writeFile()), os.Stderr
	facts, err := cmd.Output()
	must(c, err)
	must(c, os.WriteFile(filepath.Join("../testdata/facts", name+".json"), facts, 0o644))
}

func printFacts(file string) error {
	want, err := spec.Load(file)
	if err != nil {
		return err
	}
	facts, err := controller.Observe(context.Background(), want, controller.Options{})
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", " ")
	return encoder.Encode(facts)
}
