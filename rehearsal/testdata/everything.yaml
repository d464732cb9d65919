# Sets every key. Secrets have "hunter2" in them.
apiVersion: kedge/v1
name: prod
kubernetes: 1.32.3
endpoint: api.prod.example
baseDir: .
joinToken: {env: TOKEN}
virtualIP: 203.0.113.10
ssh:
  user: ops
  key: id
  config: ssh_config
  knownHosts: known_hosts
  hostKeyPolicy: strict
  sudoPassword: {env: SUDO}
  jump: {ssh: bastion.prod.example, key: id, hostKey: &key ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}
controlPlane:
  upgrade: kubeadm
  hosts: [{ssh: 203.0.113.11, name: a, addresses: [203.0.113.11], hostKey: *key, labels: {zone: a}}, 203.0.113.12, 203.0.113.13, 203.0.113.14, 203.0.113.15]
  os:
    files:
      - {path: /etc/kubernetes/extra/audit.yaml, content: "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}", restart: [kubelet]}
      - {path: /etc/kubernetes/extra/webhook.yaml, content: "{kind: Config, users: [{user: {token: hunter2}}]}"}
      - {path: /etc/kubernetes/extra/tokens.csv, content: "hunter2,admin,1", mode: 0640}
      - {path: /etc/kubernetes/manifests/kube-vip.yaml, content: "{apiVersion: v1, kind: Pod, metadata: {name: vip-203.0.113.10}}"}
      - path: /etc/kubernetes/extra/keys.yaml
        content: |
          apiVersion: apiserver.config.k8s.io/v1
          kind: EncryptionConfiguration
          resources: [{resources: [secrets], providers: [{kms: {apiVersion: v2, name: vault, endpoint: "unix:///hunter2"}}, {aescbc: {keys: [{name: first, secret: aHVudGVyMi0xMjM0NTY3OA==}]}}]}]
workers:
  - name: storage
    hosts: [203.0.113.21, 203.0.113.22]
    maxUnavailable: 2
    labels: {disk: ssd}
    annotations: {rack: r7}
    taints: ["storage=yes:NoSchedule"]
    kubelet: {maxPods: 50, systemReserved: {memory: 16Gi}}
kubelet: {clusterDNS: [169.254.20.10], maxPods: 200}
kubeletArgs: {cloud-provider: external, v: 2}
os:
  sysctl: {vm.max_map_count: 262144, vm.nr_hugepages: 4096, net.ipv4.conf.bond0.rp_filter: 0, net.ipv4.conf.all.rp_filter: 0}
  modules: [dm_crypt]
  packages: [wireguard]
  services: [wg-quick@wg0]
  swap: keep
  files: [{path: /etc/wireguard/wg0.conf, source: values.yaml}, {path: /etc/apt/auth.conf, content: {env: SUDO}}]
drain: {timeout: 90s, emptyDir: refuse}
hooks: {beforeDrain: [{local: ./page-hunter2}], ready: ["curl api.prod.example"]}
network: {pods: [192.168.0.0/16, "fd00:1::/56"], services: [10.96.0.0/12, "fd00:2::/112"], domain: k8s.local, plugin: none}
repository: {url: "https://apt.example.com/{minor}/", key: Release.key}
registries: {registry.k8s.io: {mirrors: ["https://mirror.example.com"], username: ci, password: {env: PULL}}}
httpProxy: {http: "http://proxy.example.com:3128", https: "http://proxy.example.com:3128", noProxy: [.example.com], username: ci, password: {env: PULL}}
containerd: {package: containerd.io, version: 2.2.1, cri: {max_concurrent_downloads: 5}}
kubeadm:
  patches: patches
  ignorePreflightErrors: [NumCPU]
  kubeProxy: {mode: nftables, nodePortAddresses: [203.0.113.0/24]}
  cluster:
    proxy: {disabled: true}
    etcd: {external: {endpoints: ["https://etcd.prod.example:2379"], caFile: /etc/etcd/ca.crt}}
    apiServer:
      certSANs: [api.prod.example]
      extraArgs:
        audit-policy-file: /extra/audit.yaml
        audit-webhook-config-file: /extra/webhook.yaml
        encryption-provider-config: /extra/keys.yaml
        token-auth-file: /extra/tokens.csv
        service-account-issuer: https://api.prod.example:6443
        etcd-servers-overrides: /events#https://events.prod.example:2379
      extraVolumes: [{name: extra, hostPath: /etc/kubernetes/extra, mountPath: /extra}]
      extraEnvs: [{name: GOMAXPROCS, value: "4"}, {name: VAULT, value: hunter2}]
users: [{name: deploy, groups: [deployers], role: edit, namespaces: [shop]}]
addons:
  - name: external-dns
    content: |
      {apiVersion: v1, kind: Secret, metadata: {name: dns}, stringData: {key: hunter2}}
      ---
      {apiVersion: v1, kind: Pod, metadata: {name: dns}, spec: {containers: [{name: a, image: a, env: [{name: AWS_SECRET_ACCESS_KEY, value: hunter2}]}]}}
  - {name: pulls, rehearse: true, manifest: pulls.yaml}
  - name: near
    rehearse: true
    chart: chart
    valuesFiles: [values.yaml]
    values: {k8sServiceHost: api.prod.example, pods: 192.168.0.0/16, agent: {apiKey: hunter2-inline}}
    secretValues: {motto: {env: SUDO}}
    replace: [{from: colour, to: color}]
  - name: tweaks
    rehearse: true
    when: before
    wait: false
    patches: [{apiVersion: v1, kind: Secret, namespace: shop, name: login, merge: {stringData: {password: hunter2}}}]
  - {name: cloud, rehearse: true, secrets: [{name: cloud, namespace: shop, type: Opaque, data: {key: {env: SUDO}}, plain: {zone: a}}]}
  - name: far
    rehearse: true
    chart: far
    repository: https://charts.example.com
    version: 1.2.3
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    username: ci
    password: {env: PULL}
    patches:
      - {kind: Job, name: once, omit: true}
      - {kind: Pod, name: a, json: [{op: add, path: /spec/volumes/-, value: {name: a, emptyDir: {}}}]}
