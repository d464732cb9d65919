# The kinds in a network plugin's manifest, with a custom resource ahead of its definition.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: mesh-controller, namespace: kube-system}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: mesh-controller}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: mesh, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mesh, namespace: kube-system}
data: {backend: vxlan}
---
apiVersion: mesh.example.com/v1
kind: Pool
metadata: {name: default}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.mesh.example.com}
spec:
  group: mesh.example.com
  scope: Cluster
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mesh}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mesh}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mesh}
subjects: [{kind: ServiceAccount, name: mesh, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: mesh-node, namespace: kube-system}
spec:
  selector: {matchLabels: {app: mesh-node}}
  template:
    metadata: {labels: {app: mesh-node}}
    spec: {serviceAccountName: mesh, containers: [{name: node, image: docker.io/example/absent:1}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mesh-controller, namespace: kube-system}
spec:
  selector: {matchLabels: {app: mesh-controller}}
  template:
    metadata: {labels: {app: mesh-controller}}
    spec: {serviceAccountName: mesh, containers: [{name: controller, image: docker.io/example/absent:1}]}
