package kube

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/rest"
)

const memberTimeout = 3 * time.Second

// Etcd reaches each member through its own host. It uses etcd's gRPC clients
// bare, because a verdict on one member must not be retried or sent to another.
type Etcd struct {
	tls   *tls.Config
	hosts map[string]Dial
}

// NewEtcd takes a client credential in PEM and the way to each host's member.
func NewEtcd(ca, cert, key []byte, hosts map[string]Dial) (*Etcd, error) {
	config, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		ServerName: "localhost", CAData: ca, CertData: cert, KeyData: key,
	}})
	return &Etcd{tls: config, hosts: hosts}, err
}

// Member is what the member on one host says of itself.
type Member struct {
	Host      string
	ClusterID uint64   `json:",omitempty"`
	Peers     []string `json:",omitempty"` // every member's name, sorted; one that never started has none
	Version   string   `json:",omitempty"`
	Leader    bool     `json:",omitempty"`
	Bytes     int64    `json:",omitempty"`
	// Problem is empty for a voter that serves linearizable reads and has no alarm.
	Problem string `json:",omitempty"`
}

// Members asks the members on all these hosts at once.
func (e *Etcd) Members(ctx context.Context, hosts ...string) []Member {
	members := make([]Member, len(hosts))
	var all sync.WaitGroup
	for i, host := range hosts {
		all.Go(func() {
			members[i].Host = host
			if err := e.ask(ctx, &members[i]); err != nil {
				members[i].Problem = status.Convert(err).Message()
			}
		})
	}
	all.Wait()
	return members
}

func (e *Etcd) ask(ctx context.Context, member *Member) error {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	conn, err := e.connect(member.Host)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	state, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return fmt.Errorf("does not answer (%s)", status.Convert(err).Message())
	}
	member.ClusterID, member.Version, member.Bytes = state.Header.ClusterId, state.Version, state.DbSize
	member.Leader = state.Leader == state.Header.MemberId
	if state.IsLearner {
		return errors.New("is still a learner")
	}
	if len(state.Errors) > 0 {
		return errors.New("reports " + strings.Join(state.Errors, ", "))
	}
	list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
	if err != nil {
		return fmt.Errorf("has not caught up with a quorum (%s)", status.Convert(err).Message())
	}
	for _, peer := range list.Members {
		member.Peers = append(member.Peers, peer.Name)
	}
	slices.Sort(member.Peers)
	return nil
}

// Snapshot streams the database of one host's member, in the form that
// `etcdutl snapshot restore` takes, and verifies its checksum. open is told the size first.
func (e *Etcd) Snapshot(ctx context.Context, host string, open func(size int64) (io.Writer, error)) error {
	conn, err := e.connect(host)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return err
	}
	part, err := stream.Recv()
	if err != nil {
		return err
	}
	remaining := int64(part.RemainingBytes) + int64(len(part.Blob))
	out, err := open(remaining + sha256.Size)
	if err != nil {
		return err
	}
	sum := sha256.New()
	for remaining > 0 {
		if _, err := io.MultiWriter(out, sum).Write(part.Blob); err != nil {
			return err
		}
		remaining -= int64(len(part.Blob))
		if part, err = stream.Recv(); err != nil {
			return err
		}
	}
	// The message after the database holds its digest.
	if !slices.Equal(part.Blob, sum.Sum(nil)) {
		return errors.New("the snapshot does not match its checksum")
	}
	_, err = out.Write(part.Blob)
	return err
}

func (e *Etcd) connect(host string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(credentials.NewTLS(e.tls)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.hosts[host](ctx) }))
}
