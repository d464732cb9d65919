# Ask cloud-init how far it is, unless a file shows that the host is set up
[ -e "$1" ] || cloud-init status
