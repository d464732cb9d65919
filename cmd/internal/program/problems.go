package program

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kedge/controller"
	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

const resumeRemedy = "Run the same command again to go on from here."

// Outcome gives the problems with which a run of the proposal ended.
func Outcome(p controller.Proposal, err error) []plan.Problem {
	switch {
	case errors.Is(err, controller.ErrRefused) && len(p.Refusals) > 0:
		return p.Refusals
	case errors.Is(err, controller.ErrSkipped) && len(p.Skipped) > 0:
		return p.Skipped
	}
	return Problems(err)
}

// Problems gives every problem in an error, and any other error as one problem.
func Problems(err error) []plan.Problem {
	if err == nil {
		return nil
	}
	if problems := knownProblems(err); len(problems) > 0 {
		return problems
	}
	return []plan.Problem{{Name: "failed", Cause: err.Error()}}
}

// knownProblems walks the tree itself, since errors.As stops at the first that it finds.
func knownProblems(err error) []plan.Problem {
	switch err := err.(type) { //nolint:errorlint // see above
	case plan.Problem:
		return []plan.Problem{err}
	case *remote.Error:
		return []plan.Problem{{Name: err.Name, Cause: err.Cause, Remedy: err.Remedy}}
	case spec.Errors:
		var problems []plan.Problem
		for _, fault := range err {
			problems = append(problems, plan.Problem{Name: "cluster-file", Where: placeOf(fault), Cause: fault.Cause, Remedy: fault.Remedy})
		}
		return problems
	case interface{ Unwrap() []error }:
		if !slices.ContainsFunc(err.Unwrap(), func(part error) bool { return len(knownProblems(part)) > 0 }) {
			return nil // its own words tell it best
		}
		var problems []plan.Problem
		for _, part := range err.Unwrap() {
			problems = append(problems, Problems(part)...)
		}
		return problems
	case interface{ Unwrap() error }:
		return knownProblems(err.Unwrap())
	}
	switch {
	case errors.Is(err, controller.ErrDeclined):
		return []plan.Problem{{Name: "declined", Cause: "the plan was not approved, so none of it was run"}}
	case errors.Is(err, controller.ErrStopped):
		return []plan.Problem{{Name: "stopped", Cause: "stopped between steps, as asked", Remedy: resumeRemedy}}
	case errors.Is(err, context.Canceled):
		return []plan.Problem{{Name: "interrupted", Cause: "interrupted", Remedy: resumeRemedy}}
	}
	return nil
}

func placeOf(fault spec.Error) string {
	place := fault.File
	if fault.Line > 0 {
		place += fmt.Sprintf(":%d", fault.Line)
	}
	if place != "" && fault.Field != "" {
		place += ", "
	}
	return place + fault.Field
}
