# Print the free blocks and the block size of a folder that may not exist yet, and then what it holds
stat -f -c '%a %S' "$1" 2>/dev/null || stat -f -c '%a %S' "${1%/*}"
ls "$1" 2>/dev/null || true
