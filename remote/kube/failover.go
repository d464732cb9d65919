package kube

import (
	"net/http"
	"sync/atomic"
)

// failover stays with one server until it lets a request down, and then moves to the next.
type failover struct {
	servers []http.RoundTripper
	current atomic.Int32
}

// RoundTrip takes a read to each server in turn. A write is sent once, since
// only its caller knows whether it is safe to repeat.
func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	count := int32(len(f.servers))
	first := f.current.Load()
	for tried := int32(1); ; tried++ {
		at := (first + tried - 1) % count
		response, err := f.servers[at].RoundTrip(request)
		// A server that is starting answers Forbidden until it has loaded RBAC.
		if err == nil && response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusForbidden {
			return response, nil
		}
		f.current.CompareAndSwap(at, (at+1)%count)
		if tried == count || request.Method != http.MethodGet || request.Context().Err() != nil {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
}
