package sshpool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pool/pool/sshpool/internal/config"
)

// LoadConfig reads a config file and its includes; docs/config.md describes them. Local
// paths in the result are absolute. The error is a [*ConfigError] that lists every problem.
//
// The result passes [Config.Validate], except that it may have no hosts: the caller may
// have some to add.
func LoadConfig(path string) (Config, error) {
	root, report := config.Load(path, configDisk{})
	var (
		c        Config
		defaults Host
	)
	// The keys come in the order of TopKeys, in which the hosts' defaults precede hosts.
	for key, f := range root.Keys(config.TopKeys) {
		switch key {
		case "ssh":
			c.SSH = readConfigSSH(f)
		case "owner":
			c.Owner = f.Text()
		case "placement":
			c.Placement = Placement(f.Choice(string(Pack), string(Spread), string(Ordered)))
		case "state_dir", "data_dir", "scratch_dir":
			defaults.readConfigKey(key, f)
		case "hosts":
			c.Hosts = readConfigHosts(f, defaults)
		case "workers":
			c.Workers = f.Workers()
		}
	}
	c.StateDir, c.DataDir, c.ScratchDir = defaults.StateDir, defaults.DataDir, defaults.ScratchDir
	c.checkConfigSettings(root.Blame)
	defaults.checkConfigDirs(root.Blame)
	if problems := report.Problems(); len(problems) > 0 {
		return Config{}, &ConfigError{Problems: problems}
	}
	return c, nil
}

func readConfigSSH(section config.Field) SSH {
	var s SSH
	for key, f := range section.Keys(config.SSHKeys) {
		switch key {
		case "user":
			s.User = f.Text()
		case "port":
			s.Port = f.Port()
		case "key_file":
			s.KeyFile = f.LocalPath()
		case "known_hosts":
			s.KnownHosts = f.LocalPath()
		case "config":
			if s.Config = "none"; !f.Is("none") {
				s.Config = f.LocalPath()
			}
		case "timeout":
			s.Timeout = f.Timeout()
		case "transport":
			s.Transport = Transport(f.Choice(string(Builtin), string(OpenSSH)))
		}
	}
	s.checkConfig(section.Blame)
	return s
}

// configDisk is the real [config.Disk].
type configDisk struct{}

func (configDisk) Home() (string, error) { return os.UserHomeDir() }

func (configDisk) Read(path string, limit int) (data []byte, folder string, err error) {
	defer func() {
		// The problem already names the file.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = file.Close() }()
	if data, err = io.ReadAll(io.LimitReader(file, int64(limit))); err != nil {
		return nil, "", err
	}
	if folder, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, "", err
	}
	// With the links resolved, "../x" in the file means what it would to the kernel.
	folder, err = filepath.EvalSymlinks(folder)
	return data, folder, err
}
