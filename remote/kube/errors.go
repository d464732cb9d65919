package kube

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsPassing reports whether err is one that a restarting or busy API server or etcd member gives.
func IsPassing(err error) bool {
	var reply apierrors.APIStatus
	if errors.As(err, &reply) {
		return reply.Status().Code >= http.StatusInternalServerError ||
			apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) || IsDenied(err)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return false
	}
	return errors.As(err, new(*url.Error)) || errors.Is(err, io.ErrUnexpectedEOF) || status.Code(err) == codes.Unavailable
}

// IsDenied tells RBAC's Forbidden, which a server also gives while it starts, from that of an admission rule.
func IsDenied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}

// IgnoreMissing drops the error that says an object does not exist.
func IgnoreMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
