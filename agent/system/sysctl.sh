# Set one sysctl key and read it back
printf '%s\n' "$2" >"$1" && cat "$1"
