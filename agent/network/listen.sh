# Listen on each ADDRESS:PORT until standard input ends, and print those that are in use.
# perl-base is part of every Debian and Ubuntu. ReusePort lets two plans overlap.
exec perl -MIO::Socket::IP -e '
	for (@ARGV) {
		push @held, IO::Socket::IP->new(LocalAddr => $_, Listen => 4096, ReuseAddr => 1, ReusePort => 1) || do {
			push @busy, $_ if $!{EADDRINUSE};
			();
		};
	}
	syswrite STDOUT, "@busy\n";
	alarm 300;
	<STDIN>;
' -- "$@"
