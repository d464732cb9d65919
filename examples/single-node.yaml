# yaml-language-server: $schema=../docs/kedge.schema.json

# One machine that runs the control plane and your pods.
apiVersion: kedge/v1
name: solo
kubernetes: 1.32.3
controlPlane:
  hosts: [ubuntu@203.0.113.11]
