package spec

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

func (r *reader) endpoint(v *value, endpoint *string) {
	if *endpoint == "" {
		return
	}
	host, port, ok := splitHostPort(*endpoint, "6443")
	address, _ := netip.ParseAddr(host)
	isAddress := address.IsValid() && address.Zone() == "" && !address.IsUnspecified()
	isName := len(validation.IsDNS1123Subdomain(host)) == 0 && strings.Trim(host, "0123456789.") != ""
	switch {
	case strings.Contains(*endpoint, "://"):
		r.refuse(v, "the endpoint is not a URL", "leave out the scheme and any path, as in k8s.example.com:6443")
	case !ok || !isAddress && !isName:
		r.refuse(v, quote(*endpoint)+" is not a DNS name or an IP address, with an optional port", "write it as k8s.example.com:6443, 10.0.0.10 or \"[fd00::10]:6443\"")
	}
	*endpoint = net.JoinHostPort(host, port)
}

// kubeadm's own bounds on the ranges, in bits.
const (
	minServiceBits = 4
	maxServiceBits = 20
	maxNodeBits    = 16
)

func (r *reader) network(v *value, c *Cluster) {
	if v.at("domain").isGiven() {
		r.dnsName(v.at("domain"), c.Network.Domain, "domain")
	}
	pods, services := r.ranges(v.at("pods"), c.Network.Pods), r.ranges(v.at("services"), c.Network.Services)
	for i, prefix := range pods {
		r.podRange(v.at("pods").item(i), prefix, c)
	}
	for i, prefix := range services {
		at, size := v.at("services").item(i), prefix.Addr().BitLen()
		if bits := size - prefix.Bits(); bits < minServiceBits || bits > maxServiceBits {
			r.refuse(at, fmt.Sprintf("kubeadm takes no service range of the size of %s", prefix), fmt.Sprintf("use a prefix from /%d to /%d", size-maxServiceBits, size-minServiceBits))
		}
		for _, podRange := range pods {
			if prefix.Overlaps(podRange) {
				r.refuse(at, fmt.Sprintf("%s overlaps the pod range %s", prefix, podRange), "give pods and services separate ranges")
			}
		}
	}
}

// ranges returns the prefixes if they are worth checking further.
func (r *reader) ranges(v *value, prefixes []netip.Prefix) []netip.Prefix {
	addresses := make([]netip.Addr, len(prefixes))
	for i, prefix := range prefixes {
		addresses[i] = prefix.Addr()
		if prefix != prefix.Masked() {
			r.refuse(v.item(i), fmt.Sprintf("%s is not the start of its range", prefix), fmt.Sprintf("write %s, or a longer prefix", prefix.Masked()))
		}
	}
	if r.onePerFamily(v, addresses, "range"); !v.isSound() {
		return nil
	}
	return prefixes
}

func (r *reader) onePerFamily(v *value, addresses []netip.Addr, what string) {
	if len(addresses) > 2 || len(addresses) == 2 && addresses[0].IsValid() && addresses[0].BitLen() == addresses[1].BitLen() {
		r.refuse(v, "there is more than one "+what+" of a family", "give at most one for IPv4 and one for IPv6")
	}
}

// podRange checks that the range has a block for every node.
func (r *reader) podRange(v *value, prefix netip.Prefix, c *Cluster) {
	hosts := len(c.ControlPlane.Hosts)
	for _, workers := range c.Workers {
		hosts += len(workers.Hosts)
	}
	mask, flag := c.Kubeadm.nodeMask(prefix.Addr().Is4())
	instead := ", or set " + flag + " in kubeadm.cluster.controllerManager.extraArgs"
	switch bits := mask - prefix.Bits(); {
	case bits > maxNodeBits:
		r.refuse(v, fmt.Sprintf("%s holds more than %d blocks of /%d, which Kubernetes refuses", prefix, 1<<maxNodeBits, mask), fmt.Sprintf("use /%d or a smaller range", mask-maxNodeBits)+instead)
	case bits < 0 || 1<<bits < hosts:
		r.refuse(v, fmt.Sprintf("%s is too small to give each node a /%d, and the file lists %d", prefix, mask, hosts), "use a larger range"+instead)
	}
}

// nodeMask is the prefix length of a node's block of pod addresses, and the flag that sets it.
func (k Kubeadm) nodeMask(ipv4 bool) (mask int, flag string) {
	mask, flag = 64, "node-cidr-mask-size-ipv6"
	if ipv4 {
		mask, flag = 24, "node-cidr-mask-size-ipv4"
	}
	manager, _ := k.Cluster["controllerManager"].(Object)
	args, _ := manager["extraArgs"].([]any)
	for _, entry := range args {
		arg, _ := entry.(Object)
		text, _ := arg["value"].(string)
		if size, err := strconv.ParseUint(text, 10, 8); err == nil && (arg["name"] == flag || arg["name"] == "node-cidr-mask-size") {
			mask = int(size)
		}
	}
	return mask, flag
}
