package transport

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reading is what an outline says of one destination: the three settings in which the hosts of a lab
// differ, and a key that is equal for destinations that ssh would otherwise give the same answer.
type reading struct {
	key string
	// port and user are empty where ssh's default holds.
	hostname, port, user string
}

var (
	// ssh lowers the case of other names, and rewrites numbers such as 127.1.
	plainName = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)
	// ssh unquotes other users, and some versions expand them.
	plainUser = regexp.MustCompile(`^\w[\w.@-]*$`)
)

// read is false for a destination that needs an answer of its own.
func (o *outline) read(t Destination) (reading, bool) {
	if o.opaque.Load() || !isPlainHost(t.Hostname) {
		return reading{}, false
	}
	settings := applying(o.roots, t.Hostname, false)
	r := reading{hostname: strings.ReplaceAll(cmp.Or(first(settings, "hostname"), "%h"), "%h", t.Hostname)}
	if o.twoPasses {
		settings = append(settings, applying(o.roots, r.hostname, true)...)
	}
	r.user = cmp.Or(t.User, first(settings, "user"))
	r.port = first(settings, "port")
	if t.Port != 0 {
		r.port = strconv.Itoa(t.Port)
	}
	others, shareable := otherSettings(settings)
	r.key = fmt.Sprintf("%q %q %t %t\n%s", t.Config, t.KeyFile, r.port != "", r.user != "", others)

	plain := isPlainHost(r.hostname) && (r.port == "" || isPlainPort(r.port)) && (r.user == "" || plainUser.MatchString(r.user))
	return r, plain && shareable
}

// first is the value that counts, as ssh keeps the first that it meets.
func first(settings []directive, keyword string) string {
	for _, d := range settings {
		if d.keyword == keyword {
			return d.value
		}
	}
	return ""
}

// otherSettings writes out all but a reading's own three. It is false if one of them changes the
// host's name, or derives from the three.
func otherSettings(settings []directive) (string, bool) {
	var text strings.Builder
	for _, d := range settings {
		switch d.keyword {
		case "hostname", "port", "user":
			continue
		case "canonicalizehostname":
			return "", false
		case "proxycommand", "controlpath": // We expand the tokens of one, and do not use the other.
		default:
			if strings.Contains(d.value, "%") {
				return "", false
			}
		}
		text.WriteString(d.keyword + " " + d.value + "\n")
	}
	return text.String(), true
}

func isPlainHost(host string) bool {
	addr, err := netip.ParseAddr(host)
	return plainName.MatchString(host) || err == nil && addr.Zone() == "" && addr.String() == host
}

// isPlainPort is false for the name of a service.
func isPlainPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && strconv.FormatUint(port, 10) == text
}

// keep stores ssh's answer for a destination, if others may share it. It returns the answer as the
// destination will get it from now on, since a route is known again by its settings.
func (o *outline) keep(t Destination, a answer) answer {
	r, ok := o.read(t)
	if !ok {
		return a
	}
	if !r.agrees(a) {
		o.opaque.Store(true)
		return a
	}
	o.answers.Store(r.key, a)
	return r.adapt(a)
}

// agrees reports whether ssh's own answer for the destination bears the reading out.
func (r reading) agrees(a answer) bool {
	same := func(keyword, value string) bool { return value == "" || slices.Equal(a[keyword], []string{value}) }
	return same("hostname", r.hostname) && same("port", r.port) && same("user", r.user)
}

// adapt makes the destination's answer of one that was given for the same key.
func (r reading) adapt(shared answer) answer {
	a := maps.Clone(shared)
	delete(a, "host")
	delete(a, "controlpath")
	for keyword, value := range map[string]string{"hostname": r.hostname, "port": r.port, "user": r.user} {
		if value != "" {
			a[keyword] = []string{value}
		}
	}
	return a
}
