package system

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// virtualLink matches the loopback and what container runtimes and pod networks
// add. It goes by name, since a real uplink may be a bridge, a veth or a tunnel.
var virtualLink = regexp.MustCompile(`^(lo|cni\d+|cni-podman\d+|podman\d+|nerdctl\d+|docker\d+|docker_gwbridge|br-[0-9a-f]{12}|virbr\d+|lx[cd]br\d+|` +
	`flannel.*|cali[0-9a-f]{11}|tunl0|.*\.cali(co|-v6)?|cilium_.*|lxc[0-9a-f]{12}|weave|antrea-.*|ovn-k8s-.*|kube-.*|nodelocaldns)$`)

// link is an entry of `ip -j address`.
type link struct {
	Name      string `json:"ifname"`
	Addresses []struct {
		Local     netip.Addr `json:"local"`
		Bits      int        `json:"prefixlen"`
		Scope     string     `json:"scope"`
		Temporary bool       `json:"temporary"`
		DADFailed bool       `json:"dadfailed"`
		// The kernel gives this flag to each address that it makes from an advertised prefix.
		Autoconfigured bool `json:"mngtmpaddr"`
	} `json:"addr_info"`
}

// route is an entry of `ip -j route`.
type route struct {
	Device   string     `json:"dev"`
	Gateway  netip.Addr `json:"gateway"`
	Source   netip.Addr `json:"prefsrc"`
	Protocol string     `json:"protocol"`
	Metric   int64      `json:"metric"`
	Nexthops []route    `json:"nexthops"`
}

// addNetwork reads the output of ip, which is empty on a host without that program.
func (f *Facts) addNetwork(addresses, routes4, routes6 string) error {
	links, err := parseList[link](addresses)
	if err != nil {
		return err
	}
	byLink := map[string][]netip.Prefix{}
	f.Links = map[netip.Addr]string{}
	// Where networkd or NetworkManager takes the advertisements, accept_ra is 0 and must stay so.
	advertised := func(link string) {
		if accepts := f.Sysctl[acceptRA(link)]; accepts != "" && accepts != "0" && !slices.Contains(f.Advertised, link) {
			f.Advertised = append(f.Advertised, link)
		}
	}
	for _, link := range links {
		for _, a := range link.Addresses {
			prefix := netip.PrefixFrom(a.Local, a.Bits)
			if prefix.IsValid() && a.Scope == "global" && !a.Temporary && !a.DADFailed && !virtualLink.MatchString(link.Name) {
				f.Addresses, f.Links[a.Local] = append(f.Addresses, prefix), link.Name
				byLink[link.Name] = append(byLink[link.Name], prefix)
			}
			if a.Autoconfigured {
				advertised(link.Name)
			}
		}
	}
	for family, output := range []string{routes4, routes6} {
		routes, err := parseList[route](output)
		if err != nil {
			return err
		}
		for _, route := range routes {
			if family == 1 && route.Protocol == "ra" {
				advertised(route.Device)
			}
		}
		slices.SortStableFunc(routes, func(a, b route) int { return cmp.Compare(a.Metric, b.Metric) })
		for _, route := range routes {
			if source := route.source(byLink, family == 0); source.IsValid() {
				f.DefaultRoute = append(f.DefaultRoute, source)
				break
			}
		}
	}
	return nil
}

// source is the route's own, else its link's address beside the gateway, else its link's first.
func (r route) source(byLink map[string][]netip.Prefix, is4 bool) netip.Addr {
	if r.Source.IsValid() {
		return r.Source
	}
	if len(r.Nexthops) > 0 {
		return r.Nexthops[0].source(byLink, is4)
	}
	var first netip.Addr
	for _, prefix := range byLink[r.Device] {
		if prefix.Contains(r.Gateway) {
			return prefix.Addr()
		}
		if !first.IsValid() && prefix.Addr().Is4() == is4 {
			first = prefix.Addr()
		}
	}
	return first
}

func parseList[T any](output string) (list []T, err error) {
	if strings.TrimSpace(output) != "" {
		err = json.Unmarshal([]byte(output), &list)
	}
	return list, err
}
