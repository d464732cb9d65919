package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kedge/plan"
	"kedge/remote/kube"
)

const (
	// forbiddenPatience outlasts an API server that has restarted and not yet loaded its RBAC rules.
	forbiddenPatience = 30 * time.Second
	// schemaPatience outlasts one that still checks against a CRD's old schema, which nothing reports.
	schemaPatience = 3 * time.Second
)

var immutableWords = regexp.MustCompile(`immutable|may not change|cannot change|updates to .* are forbidden|pod updates may not`)

// isInvalid reports whether the API found fault with the object itself. One
// that does not fit its schema gets status 500, as if the server were at fault.
func isInvalid(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutableWords.MatchString(err.Error())
}

func isInDyingNamespace(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// describe gives the API's words, except where they might quote a Secret's values.
func describe(ref Ref, err error) string {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !ref.is(secretKind) || !isStatus || !isInvalid(err) && !strings.Contains(err.Error(), "denied") {
		return err.Error()
	}
	text := "the API rejects this Secret, in words that are hidden since they may quote it"
	if details := status.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				text += fmt.Sprintf("; %s: %s", cause.Field, cause.Type)
			}
		}
	}
	return text
}

// objectError names the object that a request failed on, in words that are safe to show.
type objectError struct {
	ref Ref
	err error
}

func (e objectError) Error() string { return e.ref.String() + ": " + describe(e.ref, e.err) }
func (e objectError) Unwrap() error { return e.err }

// classify names the object in a request's error, and says whether time may cure it.
func classify(ref Ref, err error) error {
	switch {
	case err == nil:
		return nil
	case isInvalid(err):
		return plan.Problem{Name: "addon-invalid", Where: ref.String(), Cause: describe(ref, err), Remedy: "Correct the manifest."}
	case errors.Is(err, errNotServed), apierrors.IsNotFound(err), isInDyingNamespace(err):
		// An operator may be about to make the CRD or the namespace.
		return plan.Passing(objectError{ref, err})
	}
	return objectError{ref, err}
}

// worst picks the first error that is permanent, or else the first of any kind.
func worst(errs []error) error {
	for _, err := range errs {
		if err != nil && !plan.IsPassing(err) {
			return err
		}
	}
	return cmp.Or(errs...)
}

// outlast repeats try while its error is a brief one, and gives the last.
func outlast(ctx context.Context, env plan.Env, patience time.Duration, brief func(error) bool, try func() error) (last error) {
	err := plan.Retry(ctx, env, patience, brief, func() error {
		last = try()
		return last
	})
	if ctx.Err() != nil {
		return err
	}
	return last
}

// outlastForbidden repeats try while it is forbidden, and gives a diagnosis if that lasts.
func outlastForbidden(ctx context.Context, env plan.Env, try func() error) error {
	forbidden := func(err error) bool { return apierrors.IsForbidden(err) && !isInDyingNamespace(err) }
	err := outlast(ctx, env, forbiddenPatience, forbidden, try)
	if !forbidden(err) {
		return err
	}
	remedy := "Change the object, or the policy, quota or webhook that forbids it."
	if kube.IsDenied(err) {
		remedy = "Run apply again, which checks and repairs the kubeadm:cluster-admins binding."
	}
	return plan.Problem{Name: "addon-forbidden", Cause: fmt.Sprintf("still forbidden after %s: %v", forbiddenPatience, err), Remedy: remedy}
}
