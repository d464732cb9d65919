package rehearsal

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/cluster/addons"
	"kedge/cluster/settings"
	"kedge/playbooks"
	"kedge/spec"
)

// production is what a twin must know of the real cluster beside its settings, above all where it is.
type production struct {
	// hosts has the names and addresses at which its machines are reached, and others their further addresses.
	hosts  map[string]bool
	others []netip.Addr
	// services are the endpoint and an external etcd's members, whose machines may serve the twin's pulls too.
	services map[service]bool
	// endpoint is without its port.
	endpoint string

	otherNetwork bool // its pod network is not kedge's flannel
	rehearsed    map[string]bool
}

type service struct {
	host string
	port uint16
}

// productionOf needs no facts, but takes what there are. hostnames are those that ssh_config gives the file's hosts.
func productionOf(want spec.Cluster, hostnames []string, have playbooks.Facts) production {
	p := production{hosts: map[string]bool{}, services: map[service]bool{}, rehearsed: map[string]bool{}}
	addresses := []netip.Addr{want.VirtualIP}
	for _, node := range want.Nodes() {
		addresses = append(addresses, node.Addresses...)
	}
	for _, host := range have.Hosts {
		for _, prefix := range host.System.Addresses {
			p.others = append(p.others, prefix.Addr())
		}
	}
	documents := []settings.Documents{settings.Wanted(want).WithEndpoint(want.Endpoint)}
	if have.API != nil {
		for _, node := range have.API.Nodes.Nodes {
			addresses = append(addresses, node.Addresses...)
		}
		_, flannel := have.API.Addons.Records[addons.FlannelName]
		p.otherNetwork, documents = !flannel, append(documents, have.API.Settings.Stored)
	}
	for _, document := range documents {
		p.endpoint = cmp.Or(p.endpoint, p.addService(document.Endpoint()))
		if etcd := document.Kubeadm().Etcd.External; etcd != nil {
			for _, member := range etcd.Endpoints {
				p.addService(member)
			}
		}
	}
	for _, address := range addresses {
		if address.IsValid() {
			p.hosts[address.String()] = true
		}
	}
	for _, name := range hostnames {
		p.hosts[name] = true
	}
	if p.endpoint == "" && want.VirtualIP.IsValid() {
		p.endpoint = want.VirtualIP.String()
	}
	for _, addon := range want.Addons {
		p.rehearsed[addon.Name] = addon.Rehearse
	}
	return p
}

// addService takes host:port or a URL, and gives its host.
func (p production) addService(text string) string {
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" {
		return ""
	}
	port, _ := strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16) // Parse took only digits
	p.services[service{parsed.Hostname(), uint16(port)}] = true
	return parsed.Hostname()
}

var hostWord = regexp.MustCompile(`[0-9A-Fa-f]*(:[0-9A-Fa-f]*){2,}|[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+`)

// isNamedIn reports whether a text has the address or the dotted name of a real host or service.
func (p production) isNamedIn(text string) bool {
	return slices.ContainsFunc(hostWord.FindAllString(text, -1), func(word string) bool {
		address, _ := netip.ParseAddr(word)
		return !address.IsLoopback() && (p.hosts[word] || slices.Contains(p.others, address) ||
			slices.ContainsFunc(slices.Collect(maps.Keys(p.services)), func(s service) bool { return s.host == word }))
	})
}

const lookupTimeout = 10 * time.Second

// resolve gives the addresses, port 0 standing for all ports, and the names that have none.
func (p production) resolve(ctx context.Context) (targets []netip.AddrPort, unknown []string) {
	all := slices.Collect(maps.Keys(p.services))
	for host := range p.hosts {
		all = append(all, service{host: host})
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, s := range all {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", s.host)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				unknown = append(unknown, s.host)
			}
			for _, address := range addresses {
				targets = append(targets, netip.AddrPortFrom(address.Unmap(), s.port))
			}
			return nil
		})
	}
	_ = group.Wait() // failures are among the results
	slices.Sort(unknown)
	return targets, slices.Compact(unknown)
}
