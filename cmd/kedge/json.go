package main

import (
	"encoding/json"
	"time"

	"sigs.k8s.io/yaml"

	"kedge/controller"
	"kedge/plan"
)

// planLine is what `apply --json` prints ahead of the run's events.
type planLine struct {
	Type string              `json:"type"`
	Plan controller.Proposal `json:"plan"`
}

// resultLine ends `apply --json`, and is how any other command fails in JSON.
type resultLine struct {
	Type     string         `json:"type"`
	OK       bool           `json:"ok"`
	Seconds  float64        `json:"seconds"`
	Problems []plan.Problem `json:"problems"`
	Log      string         `json:"log,omitempty"`
}

// printJSON writes one line in one write.
func (c *cli) printJSON(value any) error {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (c *cli) printResult(problems []plan.Problem, log string) error {
	seconds := float64(time.Since(c.began).Milliseconds()) / 1000
	return c.printJSON(resultLine{"result", len(problems) == 0, seconds, orEmpty(problems), log})
}

// printYAML writes a document as it is or, with --json, converted.
func (c *cli) printYAML(document []byte) error {
	if !c.json {
		_, err := c.stdout.Write(document)
		return err
	}
	converted, err := yaml.YAMLToJSON(document)
	if err != nil {
		return err
	}
	return c.printJSON(json.RawMessage(converted))
}

// withLists makes a proposal's empty lists print as [], not null.
func withLists(p controller.Proposal) controller.Proposal {
	p.Stages, p.Refusals, p.Skipped, p.Notes = orEmpty(p.Stages), orEmpty(p.Refusals), orEmpty(p.Skipped), orEmpty(p.Notes)
	return p
}

func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
