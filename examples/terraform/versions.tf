terraform {
  required_version = ">= 1.11"

  required_providers {
    kedge      = { source = "kedge.local/kedge/kedge" } # make install-provider
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}
