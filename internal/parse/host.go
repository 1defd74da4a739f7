package parse

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const defaultPort = 22

// Host is a host as one word gives it: "user@host:port".
type Host struct {
	// Name depends on that word alone, so that adding a host never renames another. It is
	// the host, followed by "-PORT" for a port other than 22.
	Name string
	// Hostname is empty when it is the same as Name.
	Hostname string
	User     string
	Port     int
}

// Hosts reads a list such as "gpu[01-04],big,user@host:2222,[::1]:22", and returns
// everything that is wrong with it.
func Hosts(list string) ([]Host, []string) {
	words, errs := Ranges(list)
	var hosts []Host
	seen := make(map[string]bool, len(words))
	for _, word := range words {
		h, err := OneHost(word)
		if err == nil && seen[h.Name] {
			err = fmt.Errorf("%s is listed twice", h.Name)
		}
		if err != nil {
			if errs = append(errs, err); len(errs) >= MaxProblems {
				break
			}
			continue
		}
		seen[h.Name] = true
		hosts = append(hosts, h)
	}
	if len(hosts) == 0 && len(errs) == 0 {
		errs = append(errs, errors.New("the list names no host"))
	}
	var problems []string
	for _, err := range errs {
		problems = append(problems, Visible(err.Error()))
	}
	return hosts, problems
}

// OneHost reads a word that holds no range.
func OneHost(word string) (Host, error) {
	var h Host
	host := strings.TrimPrefix(word, "ssh://")
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		h.User, host = host[:at], host[at+1:]
		if h.User == "" {
			return Host{}, fmt.Errorf("%s has no user before the @", Quote(word))
		}
		if err := CheckUser(h.User); err != nil {
			return Host{}, err
		}
	}
	host, port, hasPort := cutPort(host)
	if err := CheckHostname(host); err != nil {
		return Host{}, err
	}
	h.Name = host
	if address, ok := ipv6(host); ok {
		h.Name = "ip6-" + strings.NewReplacer(":", "_", "%", "_").Replace(address.String())
	}
	if hasPort {
		var err error
		if h.Port, err = Port(port); err != nil {
			return Host{}, fmt.Errorf("in %s, %w", Quote(word), err)
		}
		if h.Port != defaultPort {
			h.Name += "-" + strconv.Itoa(h.Port)
		}
	}
	if h.Name != host {
		h.Hostname = host
	}
	return h, CheckName(h.Name)
}

// cutPort takes "host:port", "[host]:port", "[host]" and a bare IPv6 address apart.
func cutPort(text string) (host, port string, found bool) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		if host, rest, ok := strings.Cut(inner, "]"); ok && (rest == "" || rest[0] == ':') {
			return host, strings.TrimPrefix(rest, ":"), rest != ""
		}
	}
	if strings.Count(text, ":") != 1 || strings.Contains(text, "[") {
		return text, "", false
	}
	return strings.Cut(text, ":")
}

func ipv6(host string) (netip.Addr, bool) {
	if !strings.Contains(host, ":") {
		return netip.Addr{}, false
	}
	address, err := netip.ParseAddr(host)
	return address, err == nil
}

// Hostname reads a name or an address, and takes an IPv6 address out of its brackets.
func Hostname(text string) string {
	text = strings.TrimSpace(text)
	if host, _, hasPort := cutPort(text); !hasPort {
		return host
	}
	return text
}

// AddHostNames returns a function that appends the names in a list of hosts, which may repeat.
func AddHostNames(names *[]string) func(string) error {
	return func(list string) error {
		words, errs := Ranges(list)
		// An unset shell variable must not come to mean every host.
		if len(words) == 0 && len(errs) == 0 {
			return errors.New("a list of hosts is empty")
		}
		for _, word := range words {
			host, err := OneHost(word)
			if err != nil {
				return err
			}
			*names = append(*names, host.Name)
		}
		return errors.Join(errs...)
	}
}
