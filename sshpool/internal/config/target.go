package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const defaultPort = 22

// Target is a host as one word gives it: "user@host:port".
type Target struct {
	// Name depends on that word alone, so that adding a host never renames another. It is
	// the host, followed by "-PORT" for a port other than 22.
	Name string
	// Hostname is empty when it is the same as Name.
	Hostname string
	User     string
	Port     int
}

// ParseTargets reads a list such as "gpu[01-04],big,user@host:2222,[::1]:22", and returns
// everything that is wrong with it.
func ParseTargets(list string) ([]Target, []string) {
	words, _, errs := expandList(list)
	var targets []Target
	seen := make(map[string]bool, len(words))
	for _, word := range words {
		t, err := parseTarget(word)
		if err == nil && seen[t.Name] {
			err = fmt.Errorf("%s is listed twice", t.Name)
		}
		if err != nil {
			if errs = append(errs, err); len(errs) >= MaxProblems {
				break
			}
			continue
		}
		seen[t.Name] = true
		targets = append(targets, t)
	}
	if len(targets) == 0 && len(errs) == 0 {
		errs = append(errs, errors.New("the list names no host"))
	}
	var problems []string
	for _, err := range errs {
		problems = append(problems, visible(err.Error()))
	}
	return targets, problems
}

// targets parses the words of one field. It stops at the first bad one, since the rest
// of a range would fail alike.
func (f Field) targets(words []string) []Target {
	targets := make([]Target, len(words))
	for i, word := range words {
		var err error
		if targets[i], err = parseTarget(word); err != nil {
			f.Errorf("%v", err)
			return nil
		}
	}
	return targets
}

func parseTarget(word string) (Target, error) {
	var t Target
	host := strings.TrimPrefix(word, "ssh://")
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		t.User, host = host[:at], host[at+1:]
		if t.User == "" {
			return Target{}, fmt.Errorf("%s has no user before the @", quote(word))
		}
		if err := CheckUser(t.User); err != nil {
			return Target{}, err
		}
	}
	host, port, hasPort := cutPort(host)
	if err := CheckHostname(host); err != nil {
		return Target{}, err
	}
	t.Name = host
	if address, ok := ipv6(host); ok {
		t.Name = "ip6-" + strings.NewReplacer(":", "_", "%", "_").Replace(address.String())
	}
	if hasPort {
		var err error
		if t.Port, err = parsePort(port); err != nil {
			return Target{}, fmt.Errorf("in %s, %w", quote(word), err)
		}
		if t.Port != defaultPort {
			t.Name += "-" + strconv.Itoa(t.Port)
		}
	}
	if t.Name != host {
		t.Hostname = host
	}
	return t, CheckName(t.Name)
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
func (f Field) Hostname() string {
	text := strings.TrimSpace(f.Text())
	if host, _, hasPort := cutPort(text); !hasPort {
		return host
	}
	return text
}
