# It has an alias because a secret is made by provider::kedge::join_script, for which OpenTofu starts the default one.
provider "kedge" {
  alias   = "with_secrets"
  secrets = merge(var.secrets, { join_token = var.join_token, user_data = base64encode(local.user_data) })
}

locals {
  pods     = ["10.244.0.0/16", "fd00:10:244::/56"]
  services = ["10.96.0.0/12", "fd00:10:96::/112"]

  ssh = {
    user          = "ubuntu"
    key           = { secret = "ssh_key" }
    jump          = var.bastion
    knownHosts    = "known_hosts" # commit it: a machine's key is recorded when it is first seen
    hostKeyPolicy = "accept-new"
  }

  every_host = {
    packages = ["ipset"]
    files = [{
      path    = "/etc/systemd/timesyncd.conf.d/poll.conf"
      content = "[Time]\nPollIntervalMaxSec=256\n"
      restart = ["systemd-timesyncd"]
    }]
  }
  every_worker = { packages = ["lvm2", "nfs-common", "open-iscsi"], services = ["iscsid"] }

  kubeadm = {
    cluster   = { apiServer = { certSANs = ["api.example.com"] } }
    kubeProxy = { mode = "ipvs" }
  }

  # Empty where hosts reach pkgs.k8s.io and the public registries; else repository, registries or httpProxy.
  site = {}

  # All that names no machine. The join script is made from this alone, so that machines can depend on it.
  settings = merge(local.site, {
    name        = "example"
    kubernetes  = var.kubernetes
    endpoint    = var.endpoint
    pki         = { ca = { cert = var.ca_certificate, key = { secret = "ca_key" } } }
    joinToken   = { secret = "join_token" }
    network     = { plugin = "none", pods = local.pods, services = local.services, domain = "example.internal" }
    kubelet     = { serverTLSBootstrap = true }
    kubeletArgs = { cloud-provider = "external" }
    kubeadm     = local.kubeadm
    os          = local.every_host
  })

  autoscaled = { name = "autoscaled", hosts = [], os = local.every_worker }
  kept       = { "cluster-autoscaler.kubernetes.io/scale-down-disabled" = "true" }

  user_data = provider::kedge::join_script(
    merge(local.settings, { baseDir = path.module, workers = [local.autoscaled] }),
    "autoscaled",
    { join_token = var.join_token },
  )
}

resource "kedge_cluster" "this" {
  provider = kedge.with_secrets
  base_dir = path.module
  allow    = var.allow

  spec = merge(local.settings, {
    ssh          = local.ssh
    controlPlane = { hosts = var.control_planes, taints = [], annotations = local.kept }
    workers = [
      {
        name        = "general"
        hosts       = var.workers
        labels      = { "node-role.kubernetes.io/worker" = "" }
        annotations = local.kept
        os          = local.every_worker
      },
      {
        name        = "storage"
        hosts       = var.storage_workers
        labels      = { "node-role.kubernetes.io/storage" = "" }
        annotations = local.kept
        os          = local.every_worker
        drain       = { timeout = "20m" }
      },
      local.autoscaled,
    ]
    addons = concat([local.credentials], local.addons)
    users  = [{ name = "deploy", role = "edit" }]
  })

  timeouts {
    boot = "5m"
  }
}

# For a launch template.
output "user_data" {
  sensitive = true
  value     = local.user_data
}

output "endpoint" {
  value = kedge_cluster.this.endpoint
}

output "nodes" {
  value = kedge_cluster.this.nodes
}
