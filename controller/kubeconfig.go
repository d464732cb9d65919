package controller

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"

	"kedge/agent/kubeadm"
	"kedge/cluster/certs"
	"kedge/pki"
	"kedge/plan"
	"kedge/spec"
)

// A client certificate cannot be revoked, so its life is short, and bounded.
const (
	DefaultTTL = 8 * time.Hour
	LongestTTL = 365 * 24 * time.Hour
)

// Credential is a kubeconfig with one context, under the cluster's own name so that several can be merged.
type Credential = pki.Kubeconfig

// Kubeconfig is the cluster's admin.conf.
func Kubeconfig(ctx context.Context, want spec.Cluster, opts Options) (Credential, error) {
	s := newSession(want, opts)
	defer s.close()
	var failure error = noCluster()
	for i := range want.ControlPlane.Hosts {
		admin, err := s.adminOn(ctx, i)
		if err == nil && admin.Server != "" {
			return admin, nil
		} else if err != nil {
			failure = err
		}
	}
	return Credential{}, failure
}

// adminOn is zero where the host has no admin.conf.
func (s *session) adminOn(ctx context.Context, host int) (Credential, error) {
	files, err := s.hosts[host].ReadFiles(ctx, kubeadm.AdminConf)
	if err != nil {
		return Credential{}, problemOf(err, s.nodes[host].SSH)
	}
	admin, _ := adminOf(s.want, files[kubeadm.AdminConf].Data)
	return admin, nil
}

// UserKubeconfig issues a certificate to one of the file's users. It signs in memory, and stores nothing anywhere.
func UserKubeconfig(ctx context.Context, want spec.Cluster, opts Options, name string, life time.Duration) (Credential, error) {
	i := slices.IndexFunc(want.Users, func(user spec.User) bool { return user.Name == name })
	if i < 0 {
		return Credential{}, plan.Problem{
			Name: "unknown-user", Where: "--user", Cause: fmt.Sprintf("the cluster file has no user %q", name),
			Remedy: "Add it under `users` with a role, and apply. Names and groups that start with system: are reserved.",
		}
	}
	s := newSession(want, opts)
	defer s.close()
	var failure error = noCluster()
	for host := range want.ControlPlane.Hosts {
		credential, err := s.adminOn(ctx, host)
		if err == nil && credential.Server == "" {
			continue
		}
		if err == nil {
			credential.User = want.Name + "-user-" + name
			credential.Client, err = s.issueOn(ctx, host, pkix.Name{CommonName: name, Organization: want.Users[i].Groups}, life)
		}
		if err == nil {
			return credential, nil
		}
		failure = problemOf(err, s.nodes[host].SSH)
	}
	return Credential{}, failure
}

func (s *session) issueOn(ctx context.Context, host int, subject pkix.Name, life time.Duration) (pki.Pair, error) {
	files, err := s.hosts[host].ReadFiles(ctx, kubeadm.CACert, kubeadm.CAKey)
	if err != nil {
		return pki.Pair{}, err
	}
	if _, keyed := files[kubeadm.CAKey]; !keyed {
		return pki.Pair{}, plan.Problem{
			Name: "external-ca", Cause: "the cluster's CA is external: there is no " + kubeadm.CAKey,
			Remedy: "Have its issuer sign a client certificate whose common name is the user's.",
		}
	}
	now, err := certs.Now(ctx, s.hosts[host])
	if err != nil {
		return pki.Pair{}, err
	}
	return pki.IssueClient(pki.Pair{Cert: files[kubeadm.CACert].Data, Key: files[kubeadm.CAKey].Data}, subject, now, life)
}

func adminOf(want spec.Cluster, adminConf []byte) (pki.Kubeconfig, error) {
	admin, err := pki.ParseKubeconfig(adminConf)
	admin.Cluster, admin.User = want.Name, want.Name+"-admin"
	return admin, err
}

func noCluster() plan.Problem {
	return plan.Problem{Name: "no-cluster", Cause: "no control plane has " + kubeadm.AdminConf, Remedy: "Create the cluster with `kedge apply`."}
}
