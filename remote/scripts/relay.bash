# Join standard input and output to a TCP connection, until either side closes.
exec 3<>"/dev/tcp/$1/$2" || exit
echo connected
{ cat; kill $$; } <&0 >&3 2>/dev/null &
exec cat <&3
