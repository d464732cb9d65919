package spec

// descriptions is the one source of what the schema, the reference and "this key is required" say of each key.
var descriptions = map[string]string{
	"spec.Cluster.apiVersion":   "The version of this file's format.",
	"spec.Cluster.name":         "The cluster's name, a DNS label such as `prod`.",
	"spec.Cluster.kubernetes":   "The exact Kubernetes version, such as `1.32.3`. A leading `v` is allowed.",
	"spec.Cluster.endpoint":     "Where nodes and users reach the API: a name or an address, with an optional port (6443). Default at create: `virtualIP`, else the first control plane. Afterwards: what the cluster has.",
	"spec.Cluster.virtualIP":    "A free address of the control planes' network, which keepalived holds on one whose API server is ready.",
	"spec.Cluster.ssh":          "How to reach hosts. What it leaves out comes from your ssh_config.",
	"spec.Cluster.controlPlane": "The `hosts` that run etcd and the API, and their settings.",
	"spec.Cluster.workers":      "Groups of workers, rolled in this order.",
	"spec.Cluster.network":      "The cluster's ranges, DNS domain and network plugin. Defaults apply only at create.",
	"spec.Cluster.repository":   "The apt repository of Kubernetes' packages.",
	"spec.Cluster.registries":   "How hosts pull images, by the registry's host, such as `registry.k8s.io`.",
	"spec.Cluster.httpProxy":    "The proxy through which apt and containerd reach repositories and registries.",
	"spec.Cluster.containerd":   "The container runtime.",
	"spec.Cluster.pki":          "Your own certificate authority. `kedge certs rotate-ca` moves a running cluster to it.",
	"spec.Cluster.kubeadm":      "kubeadm's own settings.",
	"spec.Cluster.addons":       "Sets of objects to keep in the cluster.",
	"spec.Cluster.users":        "Who may be given a kubeconfig, and their rights.",

	"spec.User.name":       "The user's name, such as `deploy` or an email address.",
	"spec.User.groups":     "Groups to write into the user's certificates, for bindings of your own.",
	"spec.User.role":       "The ClusterRole to give the user, such as `view`, `edit`, `admin` or `cluster-admin`. Default: none.",
	"spec.User.namespaces": "Where the role holds. One that does not exist is created. Default: the whole cluster.",

	"spec.SSH.user":          "The user to log in as: root, or one who may use sudo.",
	"spec.SSH.key":           "The path of a private key.",
	"spec.SSH.jump":          "A bastion to connect through.",
	"spec.SSH.config":        "The path of an ssh_config file to use in place of your own.",
	"spec.SSH.knownHosts":    "The path of a known_hosts file.",
	"spec.SSH.hostKeyPolicy": "`strict` refuses a host whose key is unknown, and `accept-new` records the key. A changed key is always refused.",
	"spec.SSH.sudoPassword":  "The password for sudo. One newline at the end of its file is dropped.",

	"spec.Jump.ssh":     "The bastion, as an alias, a name, an address or `user@host:port`.",
	"spec.Jump.key":     "The path of the private key for the bastion.",
	"spec.Jump.hostKey": "The bastion's public key, as in `ssh-ed25519 AAAA...`.",

	"spec.Secret.env":  "The environment variable that holds the secret.",
	"spec.Secret.file": "The path of the file that holds the secret.",

	"spec.Host.ssh":       "The machine, as an alias, a name, an address or `user@host:port`.",
	"spec.Host.name":      "The node's name. Default: the host's hostname, in lower case.",
	"spec.Host.addresses": "The node's addresses in the cluster, at most one a family. Default: the address that SSH reaches if the host has it, else that of the default route.",
	"spec.Host.hostKey":   "The host's public key, as in `ssh-ed25519 AAAA...`.",
	"spec.Host.labels":    "Labels for this node, over its group's.",

	"spec.Group.hosts":  "The group's machines, as a list.",
	"spec.Group.labels": "Labels for the group's nodes.",
	"spec.Group.taints": "Taints for the group's nodes. Control planes get kubeadm's NoSchedule taint when they join, unless there are no workers or this key is given (`[]` for none).",

	"spec.ControlPlane.upgrade":   "Who replaces the static pods in an upgrade: kedge in one short step (`swap`), or `kubeadm`. Default: `swap`.",
	"spec.Workers.name":           "The group's name, a DNS label such as `general`.",
	"spec.Workers.maxUnavailable": "How many of the group's nodes may be out of service at once: a count, or a percentage, which rounds down to at least 1. Default: 1.",

	"spec.Taint.key":    "The taint's key.",
	"spec.Taint.value":  "The taint's value.",
	"spec.Taint.effect": "What happens to pods that do not tolerate the taint, such as `NoSchedule`.",

	"spec.Settings.kubelet":     "Fields of KubeletConfiguration (`kubelet.config.k8s.io/v1beta1`).",
	"spec.Settings.kubeletArgs": "The kubelet's flags by name, as in `cloud-provider: external`.",
	"spec.Settings.os":          "What hosts need besides Kubernetes.",
	"spec.Settings.drain":       "How pods leave a node.",
	"spec.Settings.hooks":       "Your own commands around a node's turn. They get `KEDGE_NODE`, `KEDGE_GROUP` and `KEDGE_CLUSTER` in their environment.",

	"spec.OS.sysctl":   "Kernel settings, as in `vm.max_map_count: 262144`.",
	"spec.OS.modules":  "Kernel modules to load, now and at boot.",
	"spec.OS.packages": "apt packages to install.",
	"spec.OS.services": "systemd units to enable and start.",
	"spec.OS.files":    "Files to keep on each host.",
	"spec.OS.swap":     "Whether to turn swap off. Default: `disable`.",

	"spec.File.path":    "The file's absolute path on the host.",
	"spec.File.content": "The file's text.",
	"spec.File.source":  "The path of a local file to copy.",
	"spec.File.mode":    "The permissions, always in octal: `644`, `0644` and `\"0644\"` are the same. Default: `0644`, or `0600` for an EncryptionConfiguration.",
	"spec.File.restart": "systemd units to restart when the file changes.",

	"spec.Drain.timeout":  "How long a drain may take. Default: `10m`.",
	"spec.Drain.emptyDir": "Whether a drain deletes pods' emptyDir data, or refuses to. Default: `delete`.",

	"spec.Hooks.beforeDrain": "Commands to run before a node is drained.",
	"spec.Hooks.ready":       "Commands that must pass before the next node's turn. Each is retried until it passes or its timeout is over.",

	"spec.Hook.run":     "A shell command to run on the node, as root.",
	"spec.Hook.local":   "A shell command to run where kedge runs, in the cluster file's folder.",
	"spec.Hook.timeout": "How long the hook may take. Default: `5m`.",

	"spec.Network.pods":     "Pod ranges, at most one a family. Default: `10.244.0.0/16`.",
	"spec.Network.services": "Service ranges, at most one a family. Default: `10.96.0.0/12`.",
	"spec.Network.domain":   "The cluster's DNS domain. Default: `cluster.local`.",
	"spec.Network.plugin":   "The network plugin that kedge installs; `none` leaves it to an addon. Default: `flannel`.",

	"spec.Repository.url": "An HTTP or HTTPS URL, in which `{minor}` stands for X.Y. Default: `" + defaultRepositoryURL + "`.",
	"spec.Repository.key": "The path of the repository's OpenPGP public key, armoured or binary. Required with a plain HTTP URL.",

	"spec.Registry.mirrors":  "HTTP or HTTPS URLs to try, in order, before the registry itself.",
	"spec.Registry.username": "The user to log in as, at the registry and at its mirrors. A mirror that is listed as a registry with a login of its own gets that one.",
	"spec.Registry.password": "That user's password or token.",

	"spec.HTTPProxy.http":     "The proxy for plain HTTP, which most Debian and Ubuntu mirrors use, as in `http://proxy.example.com:3128`.",
	"spec.HTTPProxy.https":    "The proxy for HTTPS, usually the same URL.",
	"spec.HTTPProxy.noProxy":  "Names, suffixes such as `.example.com`, addresses and ranges to reach directly. kedge adds the cluster's own.",
	"spec.HTTPProxy.username": "The user to log in to the proxy as.",
	"spec.HTTPProxy.password": "That user's password.",

	"spec.Containerd.package": "The distribution's package (`containerd`) or Docker's (`containerd.io`).",
	"spec.Containerd.version": "The exact release, such as `2.2.1`, from the hosts' own apt sources. It is held, and changed one drained node at a time. Default: whichever the host has or its sources offer.",
	"spec.Containerd.cri":     "Keys of the CRI plugin, put in whichever table the installed version uses.",

	"spec.PKI.ca":  "The cluster's CA. Default: kubeadm makes one.",
	"spec.CA.cert": "The path of the CA's certificate, in PEM form.",
	"spec.CA.key":  "The CA's private key, as `{file: PATH}` or `{env: NAME}`. It is in PEM form, with no passphrase.",

	"spec.Kubeadm.cluster":               "Fields of ClusterConfiguration (`kubeadm.k8s.io/v1beta4`).",
	"spec.Kubeadm.kubeProxy":             "Fields of KubeProxyConfiguration (`kubeproxy.config.k8s.io/v1alpha1`).",
	"spec.Kubeadm.patches":               "The path of a folder of kubeadm patches.",
	"spec.Kubeadm.ignorePreflightErrors": "kubeadm's preflight checks whose failure is only a warning, such as `NumCPU`.",

	"spec.Addon.name":        "The addon's name, a DNS label such as `calico`. A chart's release has the same name.",
	"spec.Addon.manifest":    "A file, a folder, a kustomization or an HTTPS URL that holds the objects. An addon has at most one of `manifest`, `content` and `chart`.",
	"spec.Addon.sha256":      "The SHA-256 sum that the manifest or the chart's archive must have.",
	"spec.Addon.content":     "The objects, as YAML text.",
	"spec.Addon.chart":       "A Helm chart: a folder, an archive, an `oci://` or `https://` URL, or a name in `repository`.",
	"spec.Addon.repository":  "The HTTPS URL of the chart repository.",
	"spec.Addon.version":     "The chart's exact version, for one from a repository or a registry.",
	"spec.Addon.username":    "The user name for the chart's repository or registry.",
	"spec.Addon.password":    "Its password, as `{env: NAME}` or `{file: PATH}`.",
	"spec.Addon.namespace":   "The release's namespace, which is made if it is missing. Default: `default`.",
	"spec.Addon.values":      "The chart's values. They override `valuesFiles`.",
	"spec.Addon.valuesFiles": "Paths of files of values, of which later ones win. Secret values belong here.",
	"spec.Addon.replace":     "Literal replacements in the source's text, made in order and ahead of `patches`.",
	"spec.Addon.patches":     "Changes to the source's objects or, in an addon with no source, to objects that something else made.",
	"spec.Addon.wait":        "Whether to wait until the addon's workloads are ready. Default: `true`.",
	"spec.Addon.rehearse":    "Whether the addon runs in the twin of [`kedge rehearse`](rehearsal.md), with dummy secrets. Default: `false`, which gives it a dry run there.",
	"spec.Addon.when":        "Whether the addon is applied `before` an upgrade or `after` it. Default: `after`.",

	"spec.Replacement.from": "The text to find. It must occur, and is replaced wherever it does.",
	"spec.Replacement.to":   "The text to put in its place.",

	"spec.Patch.apiVersion": "The object's API version. Required in an addon that is only patches.",
	"spec.Patch.kind":       "The object's kind, such as `DaemonSet`.",
	"spec.Patch.namespace":  "The object's namespace. Default: any in the source, or `default` in the cluster.",
	"spec.Patch.name":       "The object's name.",
	"spec.Patch.merge":      "Fields to merge into the object, as `kubectl patch` does. A patch has one of `merge`, `json` and `omit`.",
	"spec.Patch.json":       "The operations of a JSON patch (RFC 6902).",
	"spec.Patch.omit":       "Whether to leave the object out of the addon.",
}
