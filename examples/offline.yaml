# yaml-language-server: $schema=../docs/kedge.schema.json

# Hosts with no internet. `kedge images` lists what the mirrors must have.
apiVersion: kedge/v1
name: vault
kubernetes: 1.32.3

controlPlane:
  hosts: [ubuntu@203.0.113.11]
workers:
  - name: general
    hosts: [ubuntu@203.0.113.21, ubuntu@203.0.113.22]

repository:
  url: https://apt.example.com/kubernetes/v{minor}/

registries:
  registry.k8s.io: {mirrors: ["https://harbor.example.com/v2/k8s"]}
  ghcr.io: {mirrors: ["https://harbor.example.com/v2/ghcr"]} # flannel
  harbor.example.com: {username: robot$pull, password: {env: REGISTRY_TOKEN}}

# For whatever has no mirror, such as the distribution's own packages.
httpProxy:
  http: http://proxy.example.com:3128
  https: http://proxy.example.com:3128
  noProxy: [.example.com]
