package spec

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"time"
)

func (r *reader) settings(v *value, s *Settings) {
	r.kubeletArgs(v.at("kubeletArgs"), s.KubeletArgs)
	r.os(v.at("os"), &s.OS)
	r.hooks(v.at("hooks", "beforeDrain"), s.Hooks.BeforeDrain)
	r.hooks(v.at("hooks", "ready"), s.Hooks.Ready)
}

// nameRule admits no name that a program could take for an option, or that could break a line of a file.
type nameRule struct {
	what, example string
	pattern       *regexp.Regexp
}

var (
	flagName    = nameRule{"flag name", "cloud-provider", regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)}
	sysctlName  = nameRule{"sysctl key", "net.ipv4.ip_forward", regexp.MustCompile(`^[a-z][a-z0-9_]*([./][A-Za-z0-9_][A-Za-z0-9_@:-]*)+$`)}
	moduleName  = nameRule{"kernel module name", "br_netfilter", regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)}
	packageName = nameRule{"package name", "nfs-common", regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$`)} // apt removes a name that ends in -
	unitName    = nameRule{"systemd unit name", "iscsid.service", regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:@\\-]{0,254}$`)}
)

func (r *reader) name(v *value, name string, rule nameRule) {
	if !rule.pattern.MatchString(name) {
		r.refuse(v, quote(name)+" is not a "+rule.what, "write one name alone, such as "+rule.example)
	}
}

func (r *reader) names(v *value, rule nameRule) {
	for _, item := range v.children {
		r.name(item, item.text, rule)
	}
}

// ownedKubeletFlags says what to do in place of each flag that kedge or kubeadm sets.
var ownedKubeletFlags = map[string]string{
	"config":               "put the settings under kubelet",
	"kubeconfig":           "remove it; the API's address is set by endpoint",
	"bootstrap-kubeconfig": "remove it; the API's address is set by endpoint",
	"hostname-override":    "use the host's name key",
	"node-ip":              "use the host's addresses key",
	"pod-manifest-path":    "remove it; static pods stay in /etc/kubernetes/manifests",
	"cluster-domain":       "use network.domain",
}

func (r *reader) kubeletArgs(v *value, args map[string]string) {
	if args == nil {
		return
	}
	clear(args)
	flags := claims{}
	for _, arg := range v.children {
		name := strings.TrimPrefix(arg.name, "--")
		r.name(arg, name, flagName)
		r.oneLine(arg, arg.text)
		flag := strings.ReplaceAll(name, "_", "-") // as the kubelet reads it
		r.unique(flags, arg, "flag", flag)
		if remedy, ok := ownedKubeletFlags[flag]; ok {
			r.refuse(arg, "kedge or kubeadm sets this flag", remedy)
		}
		if flag == "cgroup-driver" {
			r.choice(arg, arg.text, upstreamChoices["v1beta1.KubeletConfiguration.cgroupDriver"])
		}
		args[name] = arg.text
	}
}

func (r *reader) os(v *value, o *OS) {
	for _, setting := range v.at("sysctl").children {
		r.name(setting, setting.name, sysctlName)
		r.oneLine(setting, strings.ReplaceAll(setting.text, "\t", " ")) // sysctl itself prints tabs between numbers
		if strings.TrimSpace(setting.text) == "" {
			r.refuse(setting, "the value is empty", "give one, or remove the key")
		}
	}
	r.names(v.at("modules"), moduleName)
	r.names(v.at("packages"), packageName)
	r.names(v.at("services"), unitName)
	paths := claims{}
	for i := range o.Files {
		at := v.at("files").item(i)
		r.hostFile(at, &o.Files[i])
		r.unique(paths, at.at("path"), "path", o.Files[i].Path)
	}
}

var holdsKeys = regexp.MustCompile(`\bkind"?\s*:\s*["']?EncryptionConfiguration\b`)

func (r *reader) hostFile(v *value, f *File) {
	if !path.IsAbs(f.Path) || f.Path != path.Clean(f.Path) || f.Path == "/" || hasControl(f.Path) {
		r.refuse(v.at("path"), quote(f.Path)+" is not a clean absolute path to a file", "start it with /, and leave out ., .., // and a final /")
	}
	if r.exactlyOne(v, *f) {
		if source, data, ok := r.localFile(v.at("source")); ok {
			f.Source, f.Content = source, string(data)
		}
	}
	if r.secretInstead(v.at("content"), &f.Secret) {
		f.Content = f.Secret.Reveal()
	}
	keys := holdsKeys.MatchString(f.Content)
	switch secret := keys || v.at("content").kind == mapping; {
	case !v.at("mode").isGiven() && secret:
		f.Mode = 0o600
	case !v.at("mode").isGiven():
		f.Mode = 0o644
	case secret && !keys && f.Mode&0o004 != 0:
		r.refuse(v.at("mode"), "the file holds a secret, and every user of the host could read it", "leave the mode out, or write 0600")
	case secret && f.Mode&0o004 != 0:
		r.refuse(v.at("mode"), "the file holds the keys for encryption at rest, and every user of the host could read it", "leave the mode out, or write 0600")
	}
	r.names(v.at("restart"), unitName)
}

func (r *reader) hooks(v *value, hooks []Hook) {
	for i, hook := range hooks {
		if r.exactlyOne(v.item(i), hook) {
			r.command(v.item(i).at("run"))
			r.command(v.item(i).at("local"))
		}
		hooks[i].Timeout, hooks[i].Dir = cmp.Or(hook.Timeout, 5*time.Minute), r.dir
	}
}

func (r *reader) command(v *value) {
	if v.isGiven() && (strings.TrimSpace(v.text) == "" || strings.ContainsRune(v.text, 0)) {
		r.refuse(v, "the command is empty or holds a NUL", "write a shell command")
	}
}
