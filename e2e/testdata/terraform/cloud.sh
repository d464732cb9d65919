# Asks the test, at HOST:PORT, to boot a lab host or power it off.
set -e
exec 3<>"/dev/tcp/${1%:*}/${1#*:}"
printf 'POST /%s/%s HTTP/1.0\r\n\r\n' "$2" "$3" >&3
grep -q '200 OK' <&3
