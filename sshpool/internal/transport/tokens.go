package transport

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // OpenSSH defines %C by it.
	"encoding/hex"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"
)

// localAccount is the user on the master. Like ssh, it takes the home from passwd before $HOME.
type localAccount struct{ name, home, machine string }

func currentAccount() localAccount {
	local := localAccount{name: os.Getenv("USER"), home: os.Getenv("HOME")}
	if u, err := user.Current(); err == nil {
		local.name, local.home = u.Username, u.HomeDir
	}
	local.machine, _ = os.Hostname() // Only tokens use it.
	return local
}

func (l localAccount) untilde(path string) string {
	first, _, _ := strings.Cut(path, "/")
	if first == "~" {
		return l.home + path[1:]
	}
	if strings.HasPrefix(first, "~") {
		if u, err := user.Lookup(first[1:]); err == nil {
			return u.HomeDir + path[len(first):]
		}
	}
	return path
}

// tokens expands what ssh -G leaves as written: see TOKENS in ssh_config(5).
type tokens struct {
	local localAccount
	alias string
	settings
}

var (
	token           = regexp.MustCompile(`%.`)
	tokenOrVariable = regexp.MustCompile(`%.|\$\{\w+\}`)
)

func escapeTokens(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func (t tokens) expand(text string) string { return token.ReplaceAllStringFunc(text, t.value) }

func (t tokens) path(path string) string {
	return tokenOrVariable.ReplaceAllStringFunc(t.local.untilde(path), t.value)
}

func (t tokens) paths(paths []string) []string {
	var expanded []string
	for _, path := range paths {
		if path != "none" {
			expanded = append(expanded, t.path(path))
		}
	}
	return expanded
}

func (t tokens) value(token string) string {
	switch token {
	case "%%":
		return "%"
	case "%C":
		sum := sha1.Sum([]byte(t.expand("%l%h%p%r"))) //nolint:gosec // A file name, not a secret.
		return hex.EncodeToString(sum[:])
	case "%d":
		return t.local.home
	case "%h":
		return t.host
	case "%i":
		return strconv.Itoa(os.Getuid())
	case "%j":
		return t.answer.one("proxyjump")
	case "%k":
		return cmp.Or(t.hostKeyAlias, t.alias)
	case "%L":
		short, _, _ := strings.Cut(t.local.machine, ".")
		return short
	case "%l":
		return t.local.machine
	case "%n":
		return t.alias
	case "%p":
		return strconv.Itoa(t.port)
	case "%r":
		return t.user
	case "%u":
		return t.local.name
	}
	if name, ok := strings.CutPrefix(token, "${"); ok {
		return os.Getenv(strings.TrimSuffix(name, "}"))
	}
	return token
}
