# Say of each interface whether the kernel takes router advertisements on it
grep -sHZ '' /proc/sys/net/ipv6/conf/*/accept_ra
