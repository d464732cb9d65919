package addons

import (
	_ "embed"
	"encoding/json"
	"net"
	"net/netip"
)

// FlannelName is the addon that holds the default network. No other may have this name.
const FlannelName = "flannel"

//go:embed flannel.yaml
var flannelManifest []byte

// Flannel renders the default network for one pod range, or one of each family. endpoint is the API's, or "".
func Flannel(pods []netip.Prefix, endpoint string) Addon {
	// The manifest is fixed, and the tests prove its shape.
	objects, _ := parse(flannelManifest)
	for _, object := range objects {
		switch object.GetKind() {
		case "ConfigMap":
			object.Object["data"].(map[string]any)["net-conf.json"] = flannelNetwork(pods)
		case "DaemonSet":
			pod := object.Object["spec"].(map[string]any)["template"].(map[string]any)["spec"].(map[string]any)
			daemon := pod["containers"].([]any)[0].(map[string]any)
			// In dual stack flannel finds an interface by its IPv6 address only through this flag.
			if len(pods) > 1 && pods[0].Addr().Is6() {
				daemon["args"] = append(daemon["args"].([]any), "--public-ipv6=$(HOST_IP)")
			}
			// A flannel that dials the API's Service before kube-proxy has made its rules hangs for 30 s.
			if host, port, err := net.SplitHostPort(endpoint); err == nil {
				daemon["env"] = append(daemon["env"].([]any),
					map[string]any{"name": "KUBERNETES_SERVICE_HOST", "value": host}, map[string]any{"name": "KUBERNETES_SERVICE_PORT", "value": port})
			}
		}
	}
	return newAddon(FlannelName, objects)
}

func flannelNetwork(pods []netip.Prefix) string {
	config := map[string]any{"EnableIPv4": false, "Backend": map[string]string{"Type": "vxlan"}}
	for _, prefix := range pods {
		if prefix.Addr().Is4() {
			config["EnableIPv4"], config["Network"] = true, prefix.String()
		} else {
			config["EnableIPv6"], config["IPv6Network"] = true, prefix.String()
		}
	}
	text, _ := json.MarshalIndent(config, "", "  ")
	return string(text) + "\n"
}
