# In a module of your own, the addresses are attributes of your cloud's resources, and may be unknown until apply.

variable "kubernetes" {
  description = "The exact version. Change it to upgrade."
  type        = string
  default     = "1.34.3"
}

variable "endpoint" {
  description = "The load balancer's public address or name. Have it check /readyz, and not only TCP."
  type        = string
}

variable "bastion" {
  description = "The host through which SSH reaches the others."
  type        = string
}

variable "control_planes" {
  description = "The machines' private addresses."
  type        = list(string)
}

variable "workers" {
  type    = list(string)
  default = []
}

variable "storage_workers" {
  type    = list(string)
  default = []
}

variable "allow" {
  description = "For one apply, such as -var 'allow=[\"remove=w3\"]'."
  type        = list(string)
  default     = []
}

variable "ca_certificate" {
  description = "The cluster's CA, in PEM form."
  type        = string
}

variable "secrets" {
  description = "Never stored. Set TF_VAR_secrets, or take the values from your vault's ephemeral resources."
  type        = object({ ssh_key = string, ca_key = string, cloud_token = string })
  ephemeral   = true
  sensitive   = true
}

variable "join_token" {
  description = "From `kubeadm token generate`. It is not ephemeral, since a cloud stores the user data that holds it."
  type        = string
  sensitive   = true
}
