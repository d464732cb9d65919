locals {
  # What the cloud controller and the autoscaler read. Its values reach neither the state nor a plan.
  credentials = {
    name = "credentials"
    secrets = [{
      name      = "hcloud"
      namespace = "kube-system"
      data      = { token = { secret = "cloud_token" }, user-data = { secret = "user_data" } }
      plain     = { endpoint = var.endpoint, version = var.kubernetes }
    }]
  }

  calico = {
    name     = "calico"
    manifest = "https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico-vxlan.yaml"
    when     = "before"
    replace = [{
      from = "\"type\": \"calico-ipam\""
      to   = "\"type\": \"calico-ipam\", \"assign_ipv4\": \"true\", \"assign_ipv6\": \"true\""
    }]
    patches = [{
      kind = "DaemonSet"
      name = "calico-node"
      merge = { spec = { template = { spec = { containers = [{
        name = "calico-node"
        env = [for name, value in {
          IP6                          = "autodetect"
          FELIX_IPV6SUPPORT            = "true"
          CALICO_IPV4POOL_CIDR         = local.pods[0]
          CALICO_IPV6POOL_CIDR         = local.pods[1]
          CALICO_IPV6POOL_NAT_OUTGOING = "true"
        } : { name = name, value = value }]
      }] } } } }
    }]
  }

  addons = [
    local.calico,
    {
      name       = "cloud-controller"
      chart      = "hcloud-cloud-controller-manager"
      repository = "https://charts.hetzner.cloud"
      version    = "1.26.0"
      namespace  = "kube-system"
    },
    {
      name       = "openebs"
      chart      = "openebs"
      repository = "https://openebs.github.io/openebs"
      version    = "4.3.3"
      namespace  = "openebs"
      values     = { engines = { replicated = { mayastor = { enabled = false } } } }
    },
    {
      name       = "autoscaler"
      chart      = "cluster-autoscaler"
      repository = "https://kubernetes.github.io/autoscaler"
      version    = "9.50.1"
      namespace  = "kube-system"
      values = {
        cloudProvider     = "hetzner"
        extraEnvSecrets   = { HCLOUD_TOKEN = { name = "hcloud", key = "token" }, HCLOUD_CLOUD_INIT = { name = "hcloud", key = "user-data" } }
        autoscalingGroups = [{ name = "autoscaled", minSize = 0, maxSize = 5, instanceType = "cx23", region = "fsn1" }]
      }
    },
  ]
}
