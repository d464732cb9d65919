package kube

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func identity(t *testing.T) (ca []byte, config *tls.Config) {
	ca, key, err := cert.GenerateSelfSignedCertKey(ServerName, nil, []string{"localhost"})
	if err != nil {
		t.Fatal(err)
	}
	return ca, &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(ca, key))}}
}

func dialTo(listener net.Listener) Dial {
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
}

func TestFailover(t *testing.T) {
	ca, config := identity(t)
	const down, stranger = 0, 1
	for name, c := range map[string]struct {
		servers  []int
		requests string
		want     []string
		hits     int32
	}{
		"a read moves on, and stays": {[]int{down, 503, 403, 200}, "GET GET", []string{"ok", "ok"}, 4},
		"a write is sent once":       {[]int{500, 200}, "POST POST", []string{"passing", "ok"}, 2},
		"missing is an answer":       {[]int{404, 200}, "GET", []string{"final"}, 1},
		"each is tried once":         {[]int{503, 503}, "GET", []string{"passing"}, 2},
		"none answers":               {[]int{down, down}, "GET", []string{"passing"}, 0},
		"another cluster's server":   {[]int{stranger}, "GET", []string{"final"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var hits atomic.Int32
			var dials []Dial
			for _, code := range c.servers {
				if code == down {
					dials = append(dials, func(context.Context) (net.Conn, error) { return nil, errors.New("refused") })
					continue
				}
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					hits.Add(1)
					w.WriteHeader(code)
				}))
				server.Config.ErrorLog = log.New(io.Discard, "", 0)
				if code != stranger {
					server.TLS = config
				}
				server.StartTLS()
				t.Cleanup(server.Close)
				dials = append(dials, dialTo(server.Listener))
			}
			client := must(Connect(must(clientcmd.Write(api.Config{
				Clusters:  map[string]*api.Cluster{"c": {Server: "https://unused.invalid", CertificateAuthorityData: ca}},
				AuthInfos: map[string]*api.AuthInfo{"u": {}},
				Contexts:  map[string]*api.Context{"x": {Cluster: "c", AuthInfo: "u"}}, CurrentContext: "x",
			})), dials...))
			var got []string
			for verb := range strings.FieldsSeq(c.requests) {
				switch _, err := client.Discovery().RESTClient().Verb(verb).AbsPath("/x").MaxRetries(0).DoRaw(t.Context()); {
				case err == nil:
					got = append(got, "ok")
				case IsPassing(err):
					got = append(got, "passing")
				default:
					got = append(got, "final")
				}
			}
			if !slices.Equal(got, c.want) || hits.Load() != c.hits {
				t.Errorf("got %v in %d requests, want %v in %d", got, hits.Load(), c.want, c.hits)
			}
		})
	}
}

func TestIsPassing(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	for err, want := range map[error]bool{
		apierrors.NewConflict(pods, "p", errors.New("changed")):                     true,
		apierrors.NewTooManyRequests("busy", 1):                                     true,
		apierrors.NewForbidden(pods, "p", errors.New(`User "a" cannot get`)):        true,
		apierrors.NewForbidden(pods, "p", errors.New(`violates PodSecurity "all"`)): false,
		apierrors.NewAlreadyExists(pods, "p"):                                       false,
		apierrors.NewUnauthorized("expired"):                                        false,
	} {
		if IsPassing(err) != want {
			t.Errorf("%v: want %t", err, want)
		}
	}
}

type fakeMember struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	learner bool
	alarms  []string
	parts   []string // of a snapshot of "database"
}

func (f *fakeMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: 7, MemberId: 1}, Leader: 2, IsLearner: f.learner, Errors: f.alarms}, nil
}

func (*fakeMember) MemberList(_ context.Context, request *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	if !request.Linearizable {
		return nil, errors.New("a local read proves no quorum")
	}
	return &pb.MemberListResponse{Members: []*pb.Member{{Name: "b"}, {Name: "a"}}}, nil
}

func (f *fakeMember) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	left := len("database")
	for _, part := range f.parts {
		left = max(0, left-len(part))
		if err := stream.Send(&pb.SnapshotResponse{RemainingBytes: uint64(left), Blob: []byte(part)}); err != nil {
			return err
		}
	}
	return nil
}

func serveEtcd(t *testing.T, members map[string]*fakeMember) *Etcd {
	ca, config := identity(t)
	hosts := map[string]Dial{"down": func(context.Context) (net.Conn, error) { return nil, errors.New("refused") }}
	for name, member := range members {
		listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
		pb.RegisterMaintenanceServer(server, member)
		pb.RegisterClusterServer(server, member)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		hosts[name] = dialTo(listener)
	}
	return must(NewEtcd(ca, nil, nil, hosts))
}

func TestMembers(t *testing.T) {
	got := serveEtcd(t, map[string]*fakeMember{"a": {}, "b": {learner: true}, "c": {alarms: []string{"NOSPACE"}}}).Members(t.Context(), "a", "b", "c", "down")
	if diff := cmp.Diff([]Member{
		{Host: "a", ClusterID: 7, Peers: []string{"a", "b"}},
		{Host: "b", ClusterID: 7, Problem: "is still a learner"},
		{Host: "c", ClusterID: 7, Problem: "reports NOSPACE"},
	}, got[:3]); diff != "" || !strings.HasPrefix(got[3].Problem, "does not answer") {
		t.Error(diff, got[3])
	}
}

func TestSnapshot(t *testing.T) {
	digest := sha256.Sum256([]byte("database"))
	sum := string(digest[:])
	members := map[string]*fakeMember{
		"good whole": {parts: []string{"database", sum}}, "good parts": {parts: []string{"dat", "aba", "se", sum}},
		"corrupt": {parts: []string{"data", "bass", sum}}, "cut short": {parts: []string{"data"}},
		"no digest": {parts: []string{"database"}}, "nothing": {},
	}
	etcd := serveEtcd(t, members)
	for name := range members {
		var out bytes.Buffer
		var told int64
		err := etcd.Snapshot(t.Context(), name, func(size int64) (io.Writer, error) { told = size; return &out, nil })
		if (err == nil) != strings.HasPrefix(name, "good") || err == nil && (out.String() != "database"+sum || told != int64(out.Len())) {
			t.Errorf("%s: %v, with %q of %d bytes", name, err, out.String(), told)
		}
	}
}
