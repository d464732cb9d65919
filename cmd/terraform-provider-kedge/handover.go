package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"kedge/privatefile"
)

const (
	handoverFormat = 1
	handoverSuffix = ".planned"
	handoverLife   = time.Hour
)

// handover saves Terraform's second plan, which another process makes just before the apply, from reading the
// cluster that kedge is about to read under its lock. It only saves time: without it the second plan finds the
// disruptions anew, and Terraform refuses any but those of the first either way.
type handover struct {
	Format      int       `json:"format"`
	For         string    `json:"for"`
	At          time.Time `json:"at"`
	Disruptions []string  `json:"disruptions"`
}

// change tells one update from another.
func (c cluster) change(prior cluster) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(c.inputs()+prior.inputs()+prior.AppliedAt.ValueString())))
}

func (c cluster) handoverPath() string { return c.LogFile.ValueString() + handoverSuffix }

func (c cluster) handOver(prior cluster, disruptions []string) {
	if c.LogFile.IsUnknown() || os.MkdirAll(filepath.Dir(c.handoverPath()), 0o700) != nil {
		return
	}
	_ = privatefile.Replace(c.handoverPath(), func(file io.Writer) error {
		return json.NewEncoder(file).Encode(handover{handoverFormat, c.change(prior), time.Now(), disruptions})
	})
}

// takeOver gives, once, the disruptions that the last plan found for this very change.
func (c cluster) takeOver(prior cluster) (disruptions []string, found bool) {
	var left handover
	text, err := os.ReadFile(c.handoverPath())
	if err != nil || json.Unmarshal(text, &left) != nil || left.Format != handoverFormat || os.Remove(c.handoverPath()) != nil {
		return nil, false
	}
	return left.Disruptions, left.For == c.change(prior) && time.Since(left.At) < handoverLife
}
