package inventory

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	bracketedHostAndPort = regexp.MustCompile(`^\[(.+)\]:([0-9]+)$`)
	hostAndPort          = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])*):([0-9]+)$`)
	hostRange            = regexp.MustCompile(`^([^\[\]]*)\[([0-9]*|[a-zA-Z]):([0-9]+|[a-zA-Z])(?::([0-9]+))?\](.*)$`)
)

// expandPattern reads a host as Ansible writes it, with any number of ranges [begin:end:step] and then a port.
func expandPattern(pattern string, at place) (names []string, port string, err error) {
	const longestName = 253
	if len(pattern) > longestName {
		return nil, "", at.refuse(fmt.Sprintf("a host's name is longer than %d characters", longestName), "shorten it")
	}
	for _, form := range []*regexp.Regexp{bracketedHostAndPort, hostAndPort} {
		if match := form.FindStringSubmatch(pattern); match != nil && (form == hostAndPort || !strings.Contains(match[1], "]") || strings.Count(match[1], "::") == 1) {
			pattern, port = match[1], match[2]
			break
		}
	}
	if strings.Contains(pattern, "@") && strings.Contains(pattern[:strings.LastIndex(pattern, "@")], ":") {
		return nil, "", at.refuse("a host is written as user:password@host", "give the host alone")
	}

	names = []string{""}
	for strings.Contains(pattern, "[") {
		match := hostRange.FindStringSubmatch(pattern)
		if match == nil {
			return nil, "", at.refuse("a host has a [ that starts no range", "write a range as [1:9], [01:10], [a:f] or [1:9:2]")
		}
		items, err := expandRange(cmp.Or(match[2], "0"), match[3], cmp.Or(match[4], "1"), maxHosts/len(names), at)
		if err != nil {
			return nil, "", err
		}
		var longer []string
		for _, name := range names {
			for _, item := range items {
				longer = append(longer, name+match[1]+item)
			}
		}
		names, pattern = longer, match[5]
	}
	for i := range names {
		names[i] += pattern
	}
	return names, port, nil
}

func expandRange(begin, end, stride string, most int, at place) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	refuse := func(why string) error {
		return at.refuse(fmt.Sprintf("the range [%s:%s] %s", begin, end, why), "write it as [1:9], [01:10], [a:f] or [1:9:2]")
	}
	number := func(digits string) int {
		n, _ := strconv.ParseInt(digits, 10, 32) // the greatest, if it is greater still
		return int(n)
	}
	first, last, step := strings.Index(letters, begin), strings.Index(letters, end), number(stride)
	isLetters, width := first >= 0, 0
	if isLetters != (last >= 0) {
		return nil, refuse("mixes a letter and a number")
	}
	if !isLetters {
		first, last = number(begin), number(end)
	}
	if len(begin) > 1 && begin[0] == '0' {
		width = len(begin)
	}
	switch {
	case width > 0 && len(end) != width:
		return nil, refuse("has leading zeros, and ends of different lengths")
	case first > last || step == 0:
		return nil, refuse("runs backwards, or has a step of 0")
	case (last-first)/step >= most || last == 1<<31-1:
		return nil, tooManyHosts(at)
	}
	var items []string
	for n := first; n <= last; n += step {
		if isLetters {
			items = append(items, letters[n:n+1])
		} else {
			items = append(items, fmt.Sprintf("%0*d", width, n))
		}
	}
	return items, nil
}
