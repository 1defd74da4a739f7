package sshpool

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const configFileName = "pool.yaml"

// FindConfig returns the path of the config file: $POOL_CONFIG, or else the first that
// exists of ./pool.yaml, pool/pool.yaml in the user's config folder (on macOS, also in
// ~/.config) and /etc/pool/pool.yaml. With none, the error wraps [fs.ErrNotExist].
//
// A config can run commands as the user. So a ./pool.yaml that is neither the user's nor
// root's is a [*ConfigError]: it is not used, and no other is silently used in its place.
func FindConfig() (string, error) {
	if path := os.Getenv("POOL_CONFIG"); path != "" {
		return path, nil
	}
	return findConfigFile(os.Geteuid(), configFolders(runtime.GOOS))
}

// configFolders lists where to look after the current folder.
func configFolders(goos string) []string {
	var folders []string
	if dir, err := os.UserConfigDir(); err == nil {
		folders = append(folders, filepath.Join(dir, "pool"))
	}
	if home, err := os.UserHomeDir(); err == nil && goos == "darwin" {
		folders = append(folders, filepath.Join(home, ".config", "pool"))
	}
	return append(slices.Compact(folders), "/etc/pool")
}

func findConfigFile(uid int, folders []string) (string, error) {
	if _, err := os.Lstat(configFileName); err == nil {
		if err := checkConfigOwner(uid); err != nil {
			return "", err
		}
		return configFileName, nil
	}
	tried := []string{"./" + configFileName}
	for _, folder := range folders {
		path := filepath.Join(folder, configFileName)
		if _, err := os.Lstat(path); err == nil {
			return path, nil
		}
		tried = append(tried, path)
	}
	return "", configNotFoundError(tried)
}

// checkConfigOwner looks at a symlink and at its target: the owner of either chooses
// what is read.
func checkConfigOwner(uid int) error {
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		info, err := stat(configFileName)
		if err != nil {
			return &ConfigError{Problems: []string{err.Error()}}
		}
		if sys, ok := info.Sys().(*syscall.Stat_t); ok && sys.Uid != 0 && int(sys.Uid) != uid {
			return &ConfigError{Problems: []string{fmt.Sprintf(
				"./%s belongs to another user (uid %d), and a config can run commands as you; "+
					"if you trust it, name it with -c %[1]s or $POOL_CONFIG", configFileName, sys.Uid)}}
		}
	}
	return nil
}

// configNotFoundError holds the paths that were tried.
type configNotFoundError []string

func (e configNotFoundError) Error() string {
	return "there is no config file: looked for " + strings.Join(e, ", ")
}

func (configNotFoundError) Unwrap() error { return fs.ErrNotExist }
