# The cluster of kedge.yaml, on machines whose addresses are known only once Terraform has made them.
terraform {
  required_providers {
    kedge = { source = "kedge.local/kedge/kedge" }
  }
}

variable "secrets" {
  type      = map(string)
  ephemeral = true
  sensitive = true
  default   = {}
}
variable "cloud" { default = "" }
variable "control_planes" { type = list(string) }
variable "workers" { default = [] }
variable "lasting_workers" { default = [] }
variable "allow" { default = [] }
variable "reset_on_destroy" { default = false }
variable "update_timeout" { default = "3m" }

provider "kedge" {
  secrets = var.secrets
}

resource "terraform_data" "control_planes" {
  input = var.control_planes
}

resource "terraform_data" "worker" {
  for_each = toset(var.workers)
  input    = { address = "10.77.0.${each.key}", cloud = var.cloud }

  provisioner "local-exec" {
    command = "bash cloud.sh ${self.input.cloud} boot ${each.key}"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "bash cloud.sh ${self.input.cloud} off ${each.key}"
  }
}

# These outlast the update that takes them out of the cluster.
resource "terraform_data" "lasting_worker" {
  for_each = toset(var.lasting_workers)
  input    = { address = "10.77.0.${each.key}", cloud = var.cloud }

  provisioner "local-exec" {
    when    = destroy
    command = "bash cloud.sh ${self.input.cloud} off ${each.key}"
  }
  lifecycle {
    create_before_destroy = true
  }
}

resource "kedge_cluster" "lab" {
  spec = merge(yamldecode(file("kedge.yaml")), {
    controlPlane = { hosts = terraform_data.control_planes.output }
    workers = [{
      name   = "general"
      labels = { tier = "general" }
      hosts  = [for machine in concat(values(terraform_data.lasting_worker), values(terraform_data.worker)) : machine.output.address]
    }]
  })
  allow            = var.allow
  reset_on_destroy = var.reset_on_destroy

  timeouts {
    create = "2m"
    update = var.update_timeout
  }
}
