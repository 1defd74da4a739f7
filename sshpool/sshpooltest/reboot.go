package sshpooltest

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Reboot cuts a host's power, and returns once it answers again. Its connections drop, and all of its
// processes are killed at once, with no grace. Its files stay, synced or not. At the next connection
// its nodes end with the cause "reboot", and its jobs run again.
func (l *Lab) Reboot(name string) error {
	return l.onHost(name, func(s *server) error {
		s.down()
		if err := killAll(s.marker()); err != nil {
			return err
		}
		if err := backdate(s.state); err != nil {
			return err
		}
		return s.up()
	})
}

// backdate makes a state folder look like that of an earlier boot. The kernel's boot id cannot be
// changed, so this changes what the folder remembers of it: in files' names, and in its JSON.
func backdate(state string) error {
	content, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	boot := strings.ReplaceAll(strings.TrimSpace(string(content)), "-", "")
	random := make([]byte, len(boot)/2)
	rand.Read(random)
	earlier := hex.EncodeToString(random)

	var files []string
	err = filepath.WalkDir(state, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		// A folder that a worker has made unreadable holds nothing of the agent's.
		return nil
	})
	if err != nil {
		return err
	}
	for _, path := range files {
		if err := replaceInFile(path, boot, earlier); err != nil {
			return err
		}
	}
	return nil
}

func replaceInFile(path, from, to string) error {
	dir, name := filepath.Split(path)
	if strings.Contains(name, from) {
		return os.Rename(path, filepath.Join(dir, strings.ReplaceAll(name, from, to)))
	}
	if filepath.Ext(name) != ".json" {
		return nil
	}
	content, unreadable := os.ReadFile(path)
	if unreadable != nil || !bytes.Contains(content, []byte(from)) {
		return nil
	}
	return os.WriteFile(path, bytes.ReplaceAll(content, []byte(from), []byte(to)), 0o600)
}
