# The cluster file with which the facts beside it were recorded, without its keys and repository.
apiVersion: kedge/v1
name: lab
kubernetes: 1.31.4
endpoint: 10.77.0.1:6443
controlPlane:
  hosts: [10.77.0.11, 10.77.0.12, 10.77.0.13]
workers:
  - name: general
    hosts: [10.77.0.21, 10.77.0.22]
  - name: storage
    hosts: [10.77.0.23]
    labels: {node-role.kubernetes.io/storage: ""}
    taints: ["disk=slow:PreferNoSchedule"]
    kubelet: {maxPods: 77}
    kubeletArgs: {node-status-max-images: "7"}
registries:
  registry.k8s.io: {mirrors: ["http://10.77.0.1:5000"]}
  ghcr.io: {mirrors: ["http://10.77.0.1:5000"]}
  docker.io: {mirrors: ["http://10.77.0.1:5000"]}
containerd:
  cri: {restrict_oom_score_adj: true, disable_hugetlb_controller: true}
kubeadm:
  kubeProxy: {conntrack: {maxPerCore: 0}}
  ignorePreflightErrors: [SystemVerification]
