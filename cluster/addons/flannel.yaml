# The default pod network. flannel.go adds net-conf.json to the ConfigMap.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-flannel
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: flannel, namespace: kube-flannel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: flannel}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel}
subjects:
  - {kind: ServiceAccount, name: flannel, namespace: kube-flannel}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-flannel}
data:
  cni-conf.json: |
    {
      "name": "cbr0",
      "cniVersion": "0.3.1",
      "plugins": [
        {"type": "flannel", "delegate": {"hairpinMode": true, "isDefaultGateway": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}}
      ]
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-flannel-ds
  namespace: kube-flannel
  labels: {app: flannel}
spec:
  selector:
    matchLabels: {app: flannel}
  template:
    metadata:
      labels: {app: flannel}
    spec:
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      # Whatever would lift a taint may need the network first.
      tolerations: [{operator: Exists}]
      initContainers:
        - name: install-cni-plugin
          image: ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3
          command: [cp, -f, /flannel, /opt/cni/bin/flannel]
          volumeMounts:
            - {name: cni-plugins, mountPath: /opt/cni/bin}
      containers:
        - name: kube-flannel
          image: ghcr.io/flannel-io/flannel:v0.28.9
          command: [/opt/bin/flanneld]
          args:
            - --kube-subnet-mgr
            - --ip-masq
            # The default route's interface is often one that other nodes cannot reach.
            - --iface=$(HOST_IP)
            - --healthz-ip=127.0.0.1
            - --healthz-port=8081
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          # The node turns Ready once the plugin's configuration is there, and a pod that starts before flanneld has written
          # subnet.env is retried only after 10 s. A probe installs it, since a kubelet that restarts never repeats a hook.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - test -s /run/flannel/subnet.env && exec /opt/bin/install-conf /etc/kube-flannel/cni-conf.json /etc/cni/net.d/10-flannel.conflist
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 600
          # Without it, a flannel that is about to crash would count as ready.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 8081, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 50Mi}
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: run, mountPath: /run/flannel}
            - {name: cni-config, mountPath: /etc/cni/net.d}
            - {name: config, mountPath: /etc/kube-flannel}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: config, configMap: {name: kube-flannel-cfg}}
        - {name: run, hostPath: {path: /run/flannel}}
        - {name: cni-plugins, hostPath: {path: /opt/cni/bin}}
        - {name: cni-config, hostPath: {path: /etc/cni/net.d}}
        - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
