package lab

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// Advertise sends every host one IPv6 router advertisement, which offers the lab as a default router for half an hour.
func (l *Lab) Advertise() error {
	done := make(chan error)
	go func() { done <- inLabNamespace(advertise) }()
	return <-done
}

func advertise() error {
	link, err := net.InterfaceByName(bridge)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	// RFC 4861, 4.2: type, code, checksum (the kernel's), hop limit, flags, lifetime, and two timers left unsaid.
	message := [16]byte{0: 134, 4: 64, 6: 1800 >> 8, 7: 1800 & 0xff}
	allNodes := &unix.SockaddrInet6{Addr: [16]byte(net.IPv6linklocalallnodes), ZoneId: uint32(link.Index)}
	return errors.Join(
		unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255), // hosts ignore any other
		unix.Sendto(socket, message[:], 0, allNodes),
		unix.Close(socket))
}
