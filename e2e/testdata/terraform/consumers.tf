# Added to examples/terraform, whose kubernetes provider this uses too.

variable "chart" {}

locals {
  lab = yamldecode(file("kedge.yaml"))
}

provider "helm" {
  kubernetes = {
    host                   = ephemeral.kedge_kubeconfig.admin.host
    tls_server_name        = ephemeral.kedge_kubeconfig.admin.tls_server_name
    cluster_ca_certificate = ephemeral.kedge_kubeconfig.admin.cluster_ca_certificate
    client_certificate     = ephemeral.kedge_kubeconfig.admin.client_certificate
    client_key             = ephemeral.kedge_kubeconfig.admin.client_key
  }
}

resource "helm_release" "shop" {
  name      = "shop"
  chart     = var.chart
  namespace = kubernetes_namespace_v1.apps.id
  wait      = false
}

ephemeral "kedge_kubeconfig" "deploy" {
  provider = kedge.with_secrets
  access   = local.access
  user     = "deploy"
  ttl      = "10m"
  tunnel   = false
}

ephemeral "kedge_kubeconfig" "tunnelled" {
  provider = kedge.with_secrets
  access   = local.access
  user     = "deploy"

  lifecycle {
    postcondition {
      condition     = startswith(self.host, "https://127.0.0.1:") && ephemeral.kedge_kubeconfig.deploy.host == kedge_cluster.this.endpoint
      error_message = "Only this one should lead through a tunnel."
    }
  }
}

provider "kubernetes" {
  alias                  = "deploy"
  host                   = ephemeral.kedge_kubeconfig.deploy.host
  cluster_ca_certificate = ephemeral.kedge_kubeconfig.deploy.cluster_ca_certificate
  client_certificate     = ephemeral.kedge_kubeconfig.deploy.client_certificate
  client_key             = ephemeral.kedge_kubeconfig.deploy.client_key
}

resource "kubernetes_config_map_v1" "by_user" {
  provider = kubernetes.deploy
  metadata {
    name      = "by-user"
    namespace = "default"
  }
}
