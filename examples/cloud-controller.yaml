# yaml-language-server: $schema=../docs/kedge.schema.json

# An external cloud controller, here Hetzner's. Nodes take no ordinary pod until it has initialised them.
# Make its Secret first, and keep the file out of version control:
#
#   (umask 077; printf 'apiVersion: v1\nkind: Secret\nmetadata: {name: hcloud, namespace: kube-system}\nstringData: {token: "%s"}\n' "$HCLOUD_TOKEN" >hcloud-secret.yaml)
apiVersion: kedge/v1
name: cloud
kubernetes: 1.32.3

# Each host's name must be its server's name in the cloud.
controlPlane:
  hosts: [{ssh: root@203.0.113.11, name: cp1}]
workers:
  - name: general
    hosts: [{ssh: root@203.0.113.21, name: w1}, {ssh: root@203.0.113.22, name: w2}]

kubeletArgs:
  cloud-provider: external

addons:
  - name: hcloud-token
    manifest: ./hcloud-secret.yaml
  - name: hcloud
    chart: hcloud-cloud-controller-manager
    repository: https://charts.hetzner.cloud
    version: 1.26.0
    namespace: kube-system
