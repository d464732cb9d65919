package kube

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// IsPassing reports whether err is one that a restarting or busy API server gives.
func IsPassing(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code >= http.StatusInternalServerError ||
			apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) || IsDenied(err)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return false
	}
	return errors.As(err, new(*url.Error)) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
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
