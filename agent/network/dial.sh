# Connect to each HOST:PORT at once, and print those that fail with the reason.
exec perl -MIO::Socket::IP -MSocket=getaddrinfo,SOCK_STREAM -e '
	for $target (@ARGV) {
		next if fork // die "fork: $!\n";
		($failure, @found) = getaddrinfo(IO::Socket::IP->split_addr($target), {socktype => SOCK_STREAM});
		if ($failure) {
			syswrite STDOUT, "$target unknown name\n";
		} elsif (!grep { IO::Socket::IP->new(PeerAddrInfo => [$_], Timeout => 3) and exit } @found) {
			syswrite STDOUT, "$target \l$!\n";
		}
		exit;
	}
	1 while wait > 0;
' -- "$@"
