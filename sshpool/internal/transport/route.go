package transport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	defaultTimeout = 10 * time.Second
	// maxBastions ends a ProxyJump that leads back to itself.
	maxBastions = 10
)

// route is a destination with all that the ssh config says about reaching it.
type route struct {
	Destination
	settings
	// via is the last bastion on the way, if there is any.
	via       *route
	isBastion bool
}

func (r *route) address() string { return net.JoinHostPort(r.host, strconv.Itoa(r.port)) }

// server identifies the sshd: behind two proxies, one address is two machines.
func (r *route) server() string {
	if r.via != nil {
		return r.via.server() + " " + r.address()
	}
	return r.proxyCommand + " " + r.address()
}

// id is equal for routes whose logins would fare alike.
func (r *route) id() string {
	id := fmt.Sprint(r.Destination, r.settings)
	if r.via != nil {
		id += r.via.id()
	}
	return id
}

// proxyProcess is equal for routes that each run a process that may log in to the same bastion.
func (r *route) proxyProcess() string {
	if r.via != nil && r.OpenSSH {
		return cmp.Or(r.via.proxyProcess(), r.via.server())
	}
	return r.answer.one("proxycommand")
}

// knownAs is the host's name in known_hosts.
func (r *route) knownAs() string {
	if r.hostKeyAlias != "" || r.port == defaultPort {
		return r.principal()
	}
	return "[" + r.principal() + "]:" + strconv.Itoa(r.port)
}

// principal is the name that a host certificate must carry.
func (r *route) principal() string { return strings.ToLower(cmp.Or(r.hostKeyAlias, r.host)) }

// route follows a destination through the ssh config, and through that of its bastions.
func (rs *resolver) route(ctx context.Context, t Destination) (*route, error) {
	t.Timeout = cmp.Or(t.Timeout, defaultTimeout)
	t.Name, t.Hostname = cmp.Or(t.Name, t.Hostname), cmp.Or(t.Hostname, t.Name)
	if at := strings.LastIndex(t.Hostname, "@"); at >= 0 {
		t.User, t.Hostname = cmp.Or(t.User, t.Hostname[:at]), t.Hostname[at+1:]
	}
	t.Hostname = strings.Trim(t.Hostname, "[]")
	local := rs.local()
	t.KeyFile, t.KnownHosts, t.Config = local.untilde(t.KeyFile), local.untilde(t.KnownHosts), local.untilde(t.Config)
	if t.KeyFile != "" {
		if _, err := os.Stat(t.KeyFile); err != nil {
			return nil, failf(StepConfig, "correct key_file", "key file %s: %w", t.KeyFile, rootCause(err))
		}
	}

	r, err := rs.follow(ctx, t, "", 0)
	if err != nil {
		return nil, asError(StepConfig, err)
	}
	// ssh would check and enter a bastion by the user's files alone. The inventory's add to them.
	for b := r.via; b != nil; b = b.via {
		if t.KnownHosts != "" {
			b.globalKnownHosts = slices.Concat(b.globalKnownHosts, []string{t.KnownHosts})
		}
		if t.KeyFile != "" {
			b.identityFiles = slices.Concat(b.identityFiles, []string{t.KeyFile})
		}
	}
	return r, nil
}

// follow resolves one host. As with ssh -J, jumps given for it replace its own proxy.
func (rs *resolver) follow(ctx context.Context, t Destination, jumps string, depth int) (*route, error) {
	if err := checkNames(t); err != nil {
		return nil, err
	}
	a, err := rs.resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	r := &route{Destination: t, settings: a.settings(t, rs.local()), isBastion: depth > 0}
	if jumps = cmp.Or(jumps, r.proxyJump); jumps == "" {
		return r, nil
	}
	if depth == maxBastions {
		return nil, failf(StepConfig, "exempt the bastion from ProxyJump in the ssh config", "ProxyJump goes in a circle")
	}
	r.proxyCommand = ""
	comma := strings.LastIndex(jumps, ",")
	hop := parseJump(jumps[comma+1:])
	hop.Config, hop.OpenSSH, hop.Timeout = t.Config, t.OpenSSH, t.Timeout
	r.via, err = rs.follow(ctx, hop, jumps[:max(comma, 0)], depth+1)
	return r, err
}

// parseJump reads one hop of a ProxyJump: [ssh://][user@]host[:port].
func parseJump(hop string) Destination {
	var t Destination
	hop = strings.TrimPrefix(hop, "ssh://")
	if at := strings.LastIndex(hop, "@"); at >= 0 {
		t.User, hop = hop[:at], hop[at+1:]
	}
	if host, port, err := net.SplitHostPort(hop); err == nil {
		hop = host
		t.Port, _ = strconv.Atoi(port) // ssh has checked it.
	}
	t.Hostname = strings.Trim(hop, "[]")
	t.Name = t.Hostname
	return t
}

// checkNames refuses what ssh would take for an option, or the shell of a ProxyCommand for code.
func checkNames(t Destination) error {
	bad := func(name, special string) bool {
		return strings.HasPrefix(name, "-") || strings.ContainsAny(name, "'`\";&<>|(){}"+special) ||
			strings.ContainsFunc(name, unicode.IsControl)
	}
	if t.Hostname == "" || bad(t.Hostname, ` $\,*?`) {
		return failf(StepConfig, "correct the host's name", "%q is not a host name", t.Hostname)
	}
	if bad(t.User, "") || strings.Contains(t.User, " -") || strings.HasSuffix(t.User, `\`) {
		return failf(StepConfig, "correct the host's user", "%q is not a user name", t.User)
	}
	return nil
}
