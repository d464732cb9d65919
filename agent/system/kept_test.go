package system

import (
	"strings"
	"testing"

	"kedge/plan"
	"kedge/spec"
)

func TestKept(t *testing.T) {
	var have Facts
	for _, edit := range []struct {
		os   spec.OS
		says string
	}{
		{spec.OS{}, ""},
		{spec.OS{Packages: []string{"jq", "socat"}, Services: []string{"iscsid"}}, "record which"},
		{spec.OS{Packages: []string{"socat", "jq", "jq"}, Services: []string{"iscsid"}}, ""},
		{spec.OS{Packages: []string{"jq", "iscsid"}}, "stop looking after package socat, service iscsid ("},
		{spec.OS{}, "stop looking after package iscsid, package jq ("},
		{spec.OS{}, ""},
	} {
		says := ""
		for _, step := range Kept(Want{OS: edit.os}, have) {
			says, have.KeptFile = step.Reason, string(step.Do.(plan.Write)[0].Data)
		}
		if !strings.HasPrefix(says, edit.says) || (says == "") != (edit.says == "") {
			t.Errorf("%+v: the plan says %q, want %q", edit.os, says, edit.says)
		}
	}
}
