package spec

import (
	"reflect"
	"strings"
)

// key is a struct's field as the file sees it. The reader, the schema and the reference all go by it.
type key struct {
	name     string
	id       string // package.Struct.name, by which the tables know it
	typ      reflect.Type
	required bool
	choices  []string
	// orSecret lets a reference to a secret stand in the place of text. The field stays empty then; see secretInstead.
	orSecret bool
}

// keysOf lists the keys that a struct takes, those of embedded structs included.
func keysOf(t reflect.Type) []key {
	var keys []key
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		k := key{name: name, id: t.String() + "." + name, typ: field.Type, required: options == "" && isOurs(t), orSecret: field.Tag.Get("or") == "secret"}
		if k.typ.Kind() == reflect.Pointer {
			k.typ = k.typ.Elem()
		}
		if upstream, ok := upstreamTypes[k.id]; ok {
			k.typ = upstream
		}
		if choices, ok := field.Tag.Lookup("choices"); ok {
			k.choices = strings.Split(choices, ",")
		}
		_, refused := refusedKeys[k.id]
		switch {
		case field.Anonymous && name == "":
			keys = append(keys, keysOf(k.typ)...)
		case field.IsExported() && name != "-" && !refused:
			keys = append(keys, k)
		}
	}
	for i, k := range keys {
		if choices, ok := upstreamChoices[t.String()+"."+k.name]; ok {
			keys[i].choices = choices
		}
	}
	return keys
}

func isOurs(t reflect.Type) bool { return t.PkgPath() == reflect.TypeFor[Cluster]().PkgPath() }

func namesOf(keys []key) []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

// refusal says why a key that users have reason to write is not taken.
type refusal struct{ cause, remedy string }

func ownedBy(field string) refusal {
	return refusal{"the cluster file has its own key for this", "remove it here and use " + field}
}

var refusedKeys = map[string]refusal{

	"v1beta4.ClusterConfiguration.kubernetesVersion":    ownedBy("the top-level kubernetes"),
	"v1beta4.ClusterConfiguration.clusterName":          ownedBy("the top-level name"),
	"v1beta4.ClusterConfiguration.controlPlaneEndpoint": ownedBy("the top-level endpoint"),
	"v1beta4.ClusterConfiguration.networking":           ownedBy("network.pods, network.services and network.domain"),
	"v1alpha1.KubeProxyConfiguration.clusterCIDR":       ownedBy("network.pods"),
	"v1beta1.KubeletConfiguration.clusterDomain":        ownedBy("network.domain"),
	"v1beta4.APIServer.timeoutForControlPlane":          {"kubeadm's v1beta4 no longer has this key", "remove it"},
}
