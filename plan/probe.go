package plan

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"time"

	"kedge/remote"
)

// Probe asks a health endpoint from the host, as the kubelet does: with no
// credential, and taking the self-signed certificate that components serve.
func Probe(ctx context.Context, host *remote.Host, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DialContext: host.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	return nil
}
