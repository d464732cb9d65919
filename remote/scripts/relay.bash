# Join standard input and output to a TCP connection.
exec 3<>"/dev/tcp/$1/$2" || exit
echo connected
cat <&3 &
cat <&0 >&3 &
wait -n
kill $(jobs -p) 2>/dev/null
