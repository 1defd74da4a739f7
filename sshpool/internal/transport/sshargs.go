package transport

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// systemSSH builds command lines for the system's ssh.
type systemSSH struct {
	path  string
	known *knownHosts
}

func (d *Dialer) systemSSH() systemSSH {
	path, _ := d.resolver.ssh() // No route is resolved for this transport without one.
	return systemSSH{path: path, known: &d.known}
}

// targetArgs are the options by which the inventory overrides the ssh config.
func targetArgs(t Destination) []string {
	var args []string
	if t.Config != "" {
		args = append(args, "-F", t.Config)
	}
	if t.Port != 0 {
		args = append(args, "-p", strconv.Itoa(t.Port))
	}
	if t.User != "" {
		args = append(args, "-l", t.User)
	}
	if t.KeyFile != "" {
		args = append(args, "-o", "IdentityFile="+configQuote(escapeTokens(t.KeyFile)))
	}
	return args
}

// argv is ssh with all its options for a route, but not yet the host.
func (s systemSSH) argv(r *route, mode childMode) []string {
	// "no" would let a changed key pass, and "accept-new" a key of another type than those on record.
	strict := "yes"
	if rec, err := s.known.lookup(r); err == nil && r.acceptNew {
		if _, recorded := rec.recorded(""); !recorded {
			strict = "accept-new"
		}
	}
	options := []string{
		"StrictHostKeyChecking=" + strict, "NoHostAuthenticationForLocalhost=no", "FingerprintHash=sha256",
		"ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "Tunnel=no", "PermitLocalCommand=no",
	}
	if mode == detached {
		options = append(options, "BatchMode=yes")
	}
	// An older ssh rejects these keywords, but then it does not print them either.
	for _, option := range []string{"RemoteCommand=none", "SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no"} {
		keyword, value, _ := strings.Cut(strings.ToLower(option), "=")
		if set := r.answer[keyword]; set != nil && set[0] != value {
			options = append(options, option)
		}
	}
	if r.answer.one("updatehostkeys") == "ask" {
		options = append(options, "UpdateHostKeys=no")
	}
	// A master that does not persist would take other people's sessions with it when it is closed.
	if !r.persists() {
		options = append(options, "ControlMaster=no")
	}
	options = append(options, fileOptions(r)...)
	if r.via != nil {
		// ssh would not hand these options on to the ssh that it runs for a ProxyJump.
		options = append(options, "ProxyCommand="+jumpCommand(s, r.via, mode))
		if path := r.answer.one("controlpath"); path != "" { // Its %C depends on the ProxyJump.
			options = append(options, "ControlPath="+configQuote(path))
		}
	}

	argv := append([]string{s.path, "-T", "-e", "none"}, targetArgs(r.Destination)...)
	for _, option := range options {
		argv = append(argv, "-o", option)
	}
	return argv
}

func fileOptions(r *route) []string {
	var options []string
	if r.KeyFile != "" { // Otherwise a full agent goes first, and uses up MaxAuthTries.
		options = append(options, "IdentitiesOnly=yes")
	}
	if r.KnownHosts != "" {
		options = append(options, "UserKnownHostsFile="+configQuote(escapeTokens(r.KnownHosts)), "GlobalKnownHostsFile="+os.DevNull)
	}
	if r.isBastion { // Its lists have the inventory's files added.
		for _, file := range r.identityFiles {
			options = append(options, "IdentityFile="+configQuote(escapeTokens(file)))
		}
		files := []string{os.DevNull}
		for _, file := range r.globalKnownHosts {
			files = append(files, configQuote(file))
		}
		options = append(options, "GlobalKnownHostsFile="+strings.Join(files, " "))
	}
	return options
}

// persists says that ssh leaves a master connection behind, as the user's config asks.
func (r *route) persists() bool {
	return r.answer.on("controlmaster") && r.answer.on("controlpersist") && r.answer.one("controlpath") != ""
}

// jumpCommand is a ProxyCommand that reaches %h and %p through a bastion.
func jumpCommand(s systemSSH, bastion *route, mode childMode) string {
	var words []string
	for _, arg := range slices.Concat(s.argv(bastion, mode), []string{"-o", "LogLevel=INFO"}) {
		words = append(words, escapeTokens(shellQuote(arg)))
	}
	return strings.Join(words, " ") + " -W '[%h]:%p' -- " + escapeTokens(shellQuote(bastion.Hostname))
}

var plainWord = regexp.MustCompile(`^[\w@=:,./-]+$`)

// shellQuote makes one word of text in sh, fish and tcsh alike. fish reads a backslash even
// within single quotes, so those go outside.
func shellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(text) + "'"
}

// configQuote makes one argument of text in an ssh option.
func configQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}
