# Have containerd read its config
# The dump holds registry passwords.
exec containerd --config "$1" config dump >/dev/null
