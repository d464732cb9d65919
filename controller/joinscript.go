package controller

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kedge/agent/kubeadm"
	"kedge/cluster/nodes"
	"kedge/pki"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// JoinScript is user data, with what may be shown of its token.
type JoinScript struct {
	playbooks.UserData
	TokenID string    `json:"tokenID"`
	Expires time.Time `json:"expires"`
}

// Invite makes a group's join script, and only then stores its new token in the cluster. It reaches no worker.
func Invite(ctx context.Context, want spec.Cluster, opts Options, group string, life time.Duration) (JoinScript, error) {
	if err := playbooks.CheckGroup(want, group); err != nil {
		return JoinScript{}, err
	}
	servers := want
	servers.Workers = nil
	s := newSession(servers, opts)
	defer s.close()
	invitation, facts, err := s.invitation(ctx)
	if err != nil {
		return JoinScript{}, err
	}
	if invitation.Token, err = nodes.RandomToken("join script for "+group+", made by "+opts.Who, life); err != nil {
		return JoinScript{}, err
	}
	script := JoinScript{TokenID: invitation.Token.ID, Expires: time.Now().Add(life).UTC().Truncate(time.Second)}
	if script.UserData, err = playbooks.JoinScript(want, group, invitation); err != nil {
		return JoinScript{}, err
	}
	api, err := s.reader(ctx, facts)
	if err != nil {
		return JoinScript{}, err
	}
	return script, nodes.Grant(ctx, api, invitation.Token)
}

func (s *session) invitation(ctx context.Context) (invitation playbooks.Invitation, facts playbooks.Facts, err error) {
	if facts, err = s.observe(ctx, facts); err != nil {
		return invitation, facts, err
	}
	if !slices.ContainsFunc(facts.Hosts, playbooks.Host.Serves) {
		if i := slices.IndexFunc(facts.Hosts, func(h playbooks.Host) bool { return h.Failure != nil }); i >= 0 {
			return invitation, facts, *facts.Hosts[i].Failure
		}
		return invitation, facts, noCluster()
	}
	if facts.API == nil {
		return invitation, facts, plan.Problem{Name: "api-down", Cause: "the API does not answer: " + facts.APIError, Remedy: "See what `kedge plan` says."}
	}
	files, err := s.fromAnyServer(ctx, kubeadm.AdminConf)
	if err != nil {
		return invitation, facts, err
	}
	admin, err := pki.ParseKubeconfig(files[0])
	return playbooks.Invitation{Endpoint: strings.TrimPrefix(admin.Server, "https://"), CA: admin.CA, Cluster: facts.API}, facts, err
}

// OwnJoinScript makes a group's script from the file's own endpoint, CA and token. It connects to nothing.
func OwnJoinScript(want spec.Cluster, group string) (playbooks.UserData, error) {
	token, err := nodes.ParseToken(want.JoinToken.Reveal())
	if err != nil || want.PKI.CA == nil || want.Endpoint == "" && !want.VirtualIP.IsValid() {
		return playbooks.UserData{}, plan.Problem{
			Name: "usage", Cause: "a script that is made without the cluster needs its address, its CA and a token", Remedy: "Set endpoint or virtualIP, pki.ca and joinToken.",
		}
	}
	endpoint := cmp.Or(want.Endpoint, netip.AddrPortFrom(want.VirtualIP, kubeadm.DefaultPort).String())
	return playbooks.JoinScript(want, group, playbooks.Invitation{Token: token, Endpoint: endpoint})
}
