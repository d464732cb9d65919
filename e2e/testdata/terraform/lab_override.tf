# What the lab cannot give examples/terraform: its addons' images, IPVS, and some packages.
locals {
  site         = { for key in ["repository", "registries", "containerd"] : key => local.lab[key] }
  ssh          = merge(local.lab.ssh, { key = { secret = "ssh_key" }, jump = var.bastion })
  kubeadm      = local.lab.kubeadm
  every_worker = { packages = ["jq"] }
  addons       = local.lab.addons

  # A bridge makes nodes Ready with no addon.
  every_host = { files = [{
    path    = "/etc/cni/net.d/10-pods.conflist"
    content = jsonencode({ cniVersion = "0.4.0", name = "pods", plugins = [{ type = "bridge", ipam = { type = "host-local", subnet = "10.244.0.0/24" } }] })
  }] }
}

resource "kedge_cluster" "this" {
  timeouts {
    create = "100s"
  }
}
