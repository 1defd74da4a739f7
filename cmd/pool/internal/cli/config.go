package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

const howToBegin = `To begin, do one of these:
  pool init 'gpu[01-04],big'    write pool.yaml for your hosts
  pool -H gpu01,big status      name hosts, with no file
  pool demo --shell             try a lab on this machine`

// loadConfig reads the config file, and lays the global flags over it. Hosts that are named,
// by -H or in the lists given, are the only ones kept, and need no file.
func (a *app) loadConfig(hostLists ...string) (sshpool.Config, error) {
	named, err := parseHosts(slices.Concat(a.hostLists, hostLists))
	if err != nil {
		return sshpool.Config{}, err
	}
	config, err := a.readConfigFile()
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(named) == 0:
		return config, usagef("%w\n%s", err, howToBegin)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return config, err
	}
	return a.withFlags(config, named), nil
}

func (a *app) withFlags(config sshpool.Config, named []sshpool.Host) sshpool.Config {
	if len(named) > 0 {
		config.Hosts = selectHosts(config.Hosts, named)
	}
	config.Owner = cmp.Or(a.owner, os.Getenv("POOL_OWNER"), config.Owner)
	return config
}

func (a *app) configPath() (string, error) {
	if a.configFile != "" {
		return a.configFile, nil
	}
	return sshpool.FindConfig()
}

// readConfigFile fails with [fs.ErrNotExist] only when no file was named and none is found.
func (a *app) readConfigFile() (config sshpool.Config, err error) {
	path, err := a.configPath()
	if err != nil {
		return config, err
	}
	a.logger().Debug("reading " + path)
	return sshpool.LoadConfig(path)
}

// selectHosts gives each named host its entry from the file, if it has one there.
func selectHosts(listed, named []sshpool.Host) []sshpool.Host {
	entries := make(map[string]sshpool.Host, len(listed))
	for _, host := range listed {
		entries[host.Name] = host
	}
	hosts := slices.Clone(named)
	for i, host := range named {
		if entry, ok := entries[host.Name]; ok {
			entry.User, entry.Port = cmp.Or(host.User, entry.User), cmp.Or(host.Port, entry.Port)
			hosts[i] = entry
		}
	}
	return hosts
}

// parseHosts reads lists of names and ranges. Lists may overlap; the first mention counts.
func parseHosts(lists []string) ([]sshpool.Host, error) {
	var hosts []sshpool.Host
	seen := map[string]bool{}
	for _, list := range lists {
		// An unset shell variable must not come to mean every host.
		if strings.Trim(list, ", \t") == "" {
			return nil, usagef("a list of hosts is empty")
		}
		parsed, err := sshpool.ParseHosts(list)
		if err != nil {
			return nil, err
		}
		for _, host := range parsed {
			if !seen[host.Name] {
				seen[host.Name], hosts = true, append(hosts, host)
			}
		}
	}
	return hosts, nil
}

func hostNames(lists []string) ([]string, error) {
	hosts, err := parseHosts(lists)
	return namesOf(hosts), err
}

func namesOf(hosts []sshpool.Host) []string {
	var names []string
	for _, host := range hosts {
		names = append(names, host.Name)
	}
	return names
}

func (a *app) logger() *slog.Logger {
	return cmp.Or(a.log, a.console.Logger(a.logLevel()))
}

func (a *app) logLevel() slog.Level {
	if a.verbose {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

// newPool connects the library to this process's terminal.
func (a *app) newPool(config sshpool.Config) (*sshpool.Pool, error) {
	config.Agents, config.Logger = a.Agents, a.logger()
	if hasTerminal() {
		config.Passphrase = askPassphrase
	}
	if render.StyleOf(a.Stderr).Terminal {
		config.Progress = a.console.Progress
	}
	return sshpool.New(config)
}

// withPool runs do on the pool that the config and the global flags describe.
func (a *app) withPool(ctx context.Context, do func(context.Context, *sshpool.Pool) error) error {
	config, err := a.loadConfig()
	if err != nil {
		return err
	}
	return a.withPoolOf(ctx, config, do)
}

// withFollowingPool is withPool for a command that stays, and so follows edits to the config file.
func (a *app) withFollowingPool(ctx context.Context, do func(context.Context, *sshpool.Pool) error) error {
	config, err := a.loadConfig()
	if err != nil {
		return err
	}
	return a.withPoolOf(ctx, config, func(ctx context.Context, pool *sshpool.Pool) error {
		defer a.followConfig(ctx, pool, config, nil).stop()
		return do(ctx, pool)
	})
}

// withHosts is withPool for a command whose arguments are hosts that need not be in the config, and
// that means every host when there are none.
func (a *app) withHosts(ctx context.Context, args []string, do func(context.Context, *sshpool.Pool, []string) error) error {
	config, err := a.loadConfig(args...)
	if err != nil {
		return err
	}
	hosts := namesOf(config.Hosts)
	if len(args) > 0 {
		hosts, _ = hostNames(args) // loadConfig has parsed them.
	}
	return a.withPoolOf(ctx, config, func(ctx context.Context, pool *sshpool.Pool) error { return do(ctx, pool, hosts) })
}

func (a *app) withPoolOf(ctx context.Context, config sshpool.Config, do func(context.Context, *sshpool.Pool) error) error {
	pool, err := a.newPool(config)
	if err != nil {
		return err
	}
	defer pool.Close()
	return a.interruptible(ctx, func(ctx context.Context) error { return do(ctx, pool) })
}
