# yaml-language-server: $schema=../docs/kedge.schema.json

# Three control planes behind a load balancer and two groups of workers, reached through a bastion.
apiVersion: kedge/v1
name: prod
kubernetes: 1.32.3
endpoint: k8s.example.com:6443 # your load balancer, which should check /readyz

ssh:
  user: ubuntu
  jump: bastion.example.com

controlPlane:
  hosts:
    - {ssh: 203.0.113.11, name: cp1, labels: {topology.kubernetes.io/zone: a}}
    - {ssh: 203.0.113.12, name: cp2, labels: {topology.kubernetes.io/zone: b}}
    - {ssh: 203.0.113.13, name: cp3, labels: {topology.kubernetes.io/zone: c}}

workers: # upgraded in this order
  - name: general
    hosts: [203.0.113.21, 203.0.113.22, 203.0.113.23, 203.0.113.24]
    maxUnavailable: 50%

  - name: storage
    hosts: [203.0.113.31, 203.0.113.32]
    labels: {node-role.kubernetes.io/storage: ""}
    taints: ["dedicated=storage:NoSchedule"]
    os:
      packages: [open-iscsi]
      modules: [iscsi_tcp]
      services: [iscsid]
    drain: {timeout: 30m}
    hooks:
      ready: # must pass before the next node's turn
        - systemctl is-active iscsid

# For every node
kubelet:
  maxPods: 200
os:
  sysctl:
    fs.inotify.max_user_instances: 1024

kubeadm:
  cluster:
    apiServer:
      certSANs: [api.example.com]
  kubeProxy:
    mode: ipvs
