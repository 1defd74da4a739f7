//go:build linux

package server

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// examineLogout reads logind's settings as logind does: the main file, then the drop-ins by name.
func examineLogout(root, account string) wire.Finding {
	main := filepath.Join(root, "etc/systemd/logind.conf")
	if _, err := os.Stat(main); err != nil {
		main = filepath.Join(root, "usr/lib/systemd/logind.conf")
	}
	dropIns := map[string]string{}
	for _, dir := range []string{"usr/lib", "usr/local/lib", "run", "etc"} {
		found, _ := filepath.Glob(filepath.Join(root, dir, "systemd/logind.conf.d/*.conf"))
		for _, path := range found {
			dropIns[filepath.Base(path)] = path
		}
	}
	settings := logind{exclude: []string{"root"}}
	settings.read(main, true)
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		settings.read(dropIns[name], false)
	}
	if !settings.kills(account) {
		return wire.Finding{Detail: "processes outlive the login"}
	}
	return wire.Finding{
		Problem: "logind ends an account's processes at logout (KillUserProcesses), so nodes would die with the connection",
		Fix:     "ask an administrator to set KillExcludeUsers=root " + account + " in /etc/systemd/logind.conf, and to restart systemd-logind",
	}
}

type logind struct {
	kill, killSet, excludeSet bool
	only, exclude             []string
}

// read takes the main file's commented-out line as the default that logind was built with.
func (l *logind) read(path string, main bool) {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		yes := slices.Contains([]string{"yes", "y", "true", "t", "on", "1"}, strings.ToLower(value))
		switch {
		case key == "#KillUserProcesses" && main && !l.killSet:
			l.kill = yes
		case key == "KillUserProcesses":
			l.kill, l.killSet = yes, true
		case key == "KillOnlyUsers":
			l.only = extend(l.only, value)
		case key == "KillExcludeUsers" && !l.excludeSet:
			l.exclude, l.excludeSet = strings.Fields(value), true
		case key == "KillExcludeUsers":
			l.exclude = extend(l.exclude, value)
		}
	}
}

// extend adds to a list, which an empty assignment clears.
func extend(list []string, value string) []string {
	if value == "" {
		return nil
	}
	return append(list, strings.Fields(value)...)
}

func (l *logind) kills(account string) bool {
	switch {
	case slices.Contains(l.exclude, account):
		return false
	case len(l.only) > 0:
		return slices.Contains(l.only, account)
	}
	return l.kill
}
