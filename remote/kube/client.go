// Package kube makes API and etcd clients whose connections start on control-plane hosts.
package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// FieldManager is the name under which kedge writes objects.
const FieldManager = "kedge"

// ServerName is in every API server's certificate, whatever its address.
const ServerName = "kubernetes"

const requestTimeout = 40 * time.Second

// Dial opens a connection to one server.
type Dial func(ctx context.Context) (net.Conn, error)

// Client talks to the API.
type Client struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	Config  *rest.Config
}

// NewClient makes a client from a ready configuration.
func NewClient(config *rest.Config) (*Client, error) {
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{Interface: typed, Dynamic: untyped, Config: config}, nil
}

// Connect makes a client with the kubeconfig's credential that uses whichever
// of the servers answers. It never goes through the cluster's endpoint, which
// the operator may not reach and a balancer may not check.
func Connect(kubeconfig []byte, servers ...Dial) (*Client, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// Only embedded data is used: a path or a plugin named by a host must not be opened here.
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		ServerName: ServerName, CAData: config.CAData, CertData: config.CertData, KeyData: config.KeyData,
	}})
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	transport := &failover{}
	for _, dial := range servers {
		transport.servers = append(transport.servers, &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			TLSClientConfig:     tlsConfig.Clone(),
			TLSHandshakeTimeout: 5 * time.Second,
			ForceAttemptHTTP2:   true,
			MaxConnsPerHost:     1, // a burst of first requests then shares one handshake
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
		})
	}
	return NewClient(&rest.Config{
		Host:           "https://" + ServerName,
		Transport:      transport,
		UserAgent:      FieldManager,
		Timeout:        requestTimeout,
		QPS:            -1, // the server's priority and fairness does the limiting
		WarningHandler: rest.NoWarnings{},
	})
}

// Get reads a path that is no object, such as /readyz.
func (c *Client) Get(ctx context.Context, path string) ([]byte, error) {
	return c.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
}
