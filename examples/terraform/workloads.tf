# With a direct reference, OpenTofu would leave the kubeconfig unknown in every plan that changes the cluster.
locals {
  access = kedge_cluster.this.access
}

# Fetched anew in each run and never stored. It leads through SSH, and so through the bastion.
ephemeral "kedge_kubeconfig" "admin" {
  provider = kedge.with_secrets
  access   = local.access
}

provider "kubernetes" {
  host                   = ephemeral.kedge_kubeconfig.admin.host
  tls_server_name        = ephemeral.kedge_kubeconfig.admin.tls_server_name
  cluster_ca_certificate = ephemeral.kedge_kubeconfig.admin.cluster_ca_certificate
  client_certificate     = ephemeral.kedge_kubeconfig.admin.client_certificate
  client_key             = ephemeral.kedge_kubeconfig.admin.client_key
}

resource "kubernetes_namespace_v1" "apps" {
  metadata {
    name = "apps"
  }
}
