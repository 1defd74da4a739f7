package parse

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxNameBytes = 255

// shellSigns are refused by OpenSSH in a host or user, since a ProxyCommand would hand
// them to a shell.
const shellSigns = "'`\";&<>|(){}"

// CheckName says why a text cannot name a host. Names go into node ids ("host:pid"),
// lists and ranges.
func CheckName(name string) error { return checkWord("a host's name", name, " :/,[]") }

// CheckHostname says why a text cannot be given to ssh as the machine to reach.
func CheckHostname(host string) error {
	if _, ok := ipv6(host); !ok {
		if strings.ContainsAny(host, "[]{}") {
			return fmt.Errorf("%s is not a hostname; a range is numbers in brackets, as in gpu[01-04,07]", Quote(host))
		}
		if strings.ContainsAny(host, ":@") {
			return fmt.Errorf("%s is not a hostname or an address; the user and the port have keys of their own", Quote(host))
		}
	}
	return checkWord("a hostname", host, shellSigns+` $\,/*?#=`)
}

// CheckUser says why ssh would refuse a user name. Like ssh it admits the spaces, "@"
// and "\" of directory accounts.
func CheckUser(user string) error {
	if strings.Contains(user, ":") {
		return errors.New("a user name cannot hold ':'; pool takes no passwords, so log in with a key")
	}
	if strings.Contains(user, " -") || strings.HasSuffix(user, `\`) {
		return fmt.Errorf("ssh refuses the user name %s", Quote(user))
	}
	return checkWord("a user name", user, shellSigns)
}

// CheckDir says why a text cannot be a folder on a host.
func CheckDir(dir string) error {
	if strings.ContainsFunc(dir, unicode.IsControl) {
		return fmt.Errorf("%s holds a control character", Quote(dir))
	}
	if dir != "~" && !strings.HasPrefix(dir, "/") && !strings.HasPrefix(dir, "~/") {
		return fmt.Errorf("%s must begin with / or ~/; no variable is expanded in it", Quote(dir))
	}
	return nil
}

// CheckLine says why a text is not one short line, as owners and labels must be.
func CheckLine(text string) error {
	if len(text) > maxNameBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("%s is not one line of at most %d bytes", Quote(text), maxNameBytes)
	}
	return nil
}

func checkWord(what, word, refused string) error {
	switch {
	case word == "":
		return fmt.Errorf("%s cannot be empty", what)
	case len(word) > maxNameBytes:
		return fmt.Errorf("%s cannot be longer than %d bytes, as %s is", what, maxNameBytes, Quote(word))
	case word[0] == '-':
		return fmt.Errorf("%s cannot begin with '-', as %s does", what, Quote(word))
	}
	for _, r := range word {
		if !unicode.IsPrint(r) || r == utf8.RuneError || strings.ContainsRune(refused, r) {
			return fmt.Errorf("%s cannot hold %q, as %s does", what, r, Quote(word))
		}
	}
	return nil
}
