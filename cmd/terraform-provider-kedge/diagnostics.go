package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"kedge/cmd/internal/program"
	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
)

// report adds an error for each problem in err.
func report(diagnostics *diag.Diagnostics, err error, footnotes ...string) {
	refuse(diagnostics, program.Problems(err), footnotes...)
}

// refuse points each problem at the attribute that can mend it.
func refuse(diagnostics *diag.Diagnostics, problems []plan.Problem, footnotes ...string) {
	for _, problem := range problems {
		attribute := path.Root("spec")
		switch {
		case problem.Where == "--allow":
			attribute, problem.Where = path.Root("allow"), "allow"
		case problem.Name == "log-file":
			attribute = path.Root("log_file")
		case problem.Name == "cluster-file" || isField.MatchString(problem.Where):
			problem.Where = strings.TrimSuffix("spec."+problem.Where, ".")
		}
		summary, output, _ := strings.Cut(problem.Error(), "\n")
		diagnostics.AddAttributeError(attribute, summary, paragraphs(append([]string{verbatim(output), problem.Remedy, overruling(problem)}, footnotes...)...))
	}
}

// isField tells the place of a refusal that is a field of the spec from one that is a host.
var isField = regexp.MustCompile(`^(name|kubernetes|endpoint|virtualIP|controlPlane|workers|network|repository|containerd|pki|kubeadm|kubelet|addons|users)($|[.\[])`)

func overruling(problem plan.Problem) string {
	if problem.Allow == "" {
		return ""
	}
	text := fmt.Sprintf("To go ahead anyway, add %q to allow.", problem.Allow)
	if node, removes := strings.CutPrefix(problem.Allow, "remove="); removes {
		text += fmt.Sprintf(" If Terraform destroys its machine before it updates the cluster, as it does without create_before_destroy, add %q too.", "powered-off="+node)
	}
	return text
}

// warn adds one warning for all the problems.
func warn(diagnostics *diag.Diagnostics, summary string, problems []plan.Problem, consequence string) {
	var text strings.Builder
	_ = display.NewScreen(&text).Problems(problems)
	diagnostics.AddWarning(summary, paragraphs(verbatim(text.String()), consequence))
}

// describe is the plan as the command prints it.
func describe(p controller.Proposal, work string) string {
	var text strings.Builder
	_ = display.NewScreen(&text).Plan(shown(p, work), true)
	return text.String()
}

func shown(p controller.Proposal, work string) display.Proposal {
	return display.Proposal{Plan: p.Plan, Cluster: p.Cluster, From: p.From, To: p.To, File: "its spec", Work: work}
}

// verbatim indents lines, which keeps Terraform from wrapping them.
func verbatim(text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString("  " + line)
	}
	return strings.TrimRight(indented.String(), " \n")
}

func paragraphs(texts ...string) string {
	var whole string
	for _, text := range texts {
		if text != "" {
			whole += "\n\n" + text
		}
	}
	return strings.TrimPrefix(whole, "\n\n")
}
