package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool"
)

// The config is polled, as an edit on NFS, where a lab's file often is, gives no event. Reading all of it
// again also covers includes that come and go, and links that are pointed elsewhere.
const (
	rereadEvery = 500 * time.Millisecond
	// A very large config is read less often, so that it takes only a part of a core.
	rereadShare        = 20
	rereadAtLeastEvery = 10 * time.Second
)

// follower keeps a Pool up to date with the config file.
type follower struct {
	app    *app
	pool   *sshpool.Pool
	path   string
	edited func(sshpool.Config)
	// beganEmpty is set if the command was started with an empty file, which is then no bad edit.
	beganEmpty bool

	// stop returns once the follower has ended.
	stop func()
	// reloaded is set from just before the Pool is first given an edit.
	reloaded atomic.Bool
	// ignoring is set while the file is bad.
	ignoring atomic.Bool
}

// reading is the config with the global flags over it, or else what is wrong with it.
type reading struct {
	config  sshpool.Config
	problem string
}

// followConfig reloads the pool at each edit of the config file, until stop is called. The config is what
// loadConfig gave for the pool. edited, unless nil, is told of each one that the pool has taken.
//
//	defer a.followConfig(ctx, pool, config, nil).stop()
func (a *app) followConfig(ctx context.Context, pool *sshpool.Pool, config sshpool.Config, edited func(sshpool.Config)) *follower {
	f := &follower{app: a, pool: pool, edited: edited, stop: func() {}}
	f.path, _ = a.configPath()
	// There may be no file, beside -H. A pipe can be read only once.
	info, err := os.Stat(f.path)
	if f.path == "" || (err == nil && !info.Mode().IsRegular()) {
		return f
	}
	f.beganEmpty = err == nil && info.Size() == 0
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { f.run(ctx, reading{config: config}) })
	f.stop = func() {
		cancel()
		running.Wait()
	}
	return f
}

// run acts only on what it has read twice in a row, so it passes over a file that is being saved.
func (f *follower) run(ctx context.Context, handled reading) {
	last, pause := handled, rereadEvery
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		now := f.read()
		pause = min(max(rereadEvery, rereadShare*time.Since(began)), rereadAtLeastEvery)
		if !reflect.DeepEqual(now, handled) {
			pause = rereadEvery
			if reflect.DeepEqual(now, last) {
				f.handle(ctx, now)
				handled = now
			}
		}
		last = now
	}
}

func (f *follower) read() reading {
	config, err := f.load()
	if err != nil {
		return reading{problem: err.Error()}
	}
	return reading{config: config}
}

func (f *follower) load() (sshpool.Config, error) {
	// Whoever can write to the folder could put a file of theirs in the place of ./pool.yaml, which the search refuses.
	if f.path == "pool.yaml" {
		if _, err := f.app.configPath(); errors.As(err, new(*sshpool.ConfigError)) {
			return sshpool.Config{}, err
		}
	}
	config, err := sshpool.LoadConfig(f.path)
	if err != nil {
		return config, err
	}
	if info, err := os.Stat(f.path); err == nil && info.Size() == 0 && !f.beganEmpty {
		// Beside -H it would pass for a config, in which the hosts have lost their entries.
		return config, fmt.Errorf("%s is empty", f.path)
	}
	named, _ := parseHosts(f.app.hostLists) // loadConfig has parsed them.
	return f.app.withFlags(config, named), nil
}

func (f *follower) handle(ctx context.Context, now reading) {
	log := f.app.logger()
	if now.problem == "" {
		f.reloaded.Store(true)
		if err := f.pool.Reload(now.config); err != nil {
			now.problem = err.Error()
		}
	}
	wasIgnoring := f.ignoring.Swap(now.problem != "")
	switch {
	case now.problem != "":
		log.WarnContext(ctx, "going on with the last good config: "+now.problem)
		return
	case wasIgnoring:
		log.InfoContext(ctx, "the config is good again, and in use")
	default:
		log.InfoContext(ctx, "the config has changed, and is in use")
	}
	if f.edited != nil {
		f.edited(now.config)
	}
}

// warnOfWorkerEdits is the edited of a command that goes on with the worker that it began with. Find
// is how the command gets its worker from a config, so an edit that a flag overrides is none.
func (a *app) warnOfWorkerEdits(ctx context.Context, running deploy.Worker, find func(sshpool.Config) (deploy.Worker, error)) func(sshpool.Config) {
	last := running
	return func(config sshpool.Config) {
		now, _ := find(config) // A worker that has left the file differs too.
		if !reflect.DeepEqual(now, running) && !reflect.DeepEqual(now, last) {
			a.logger().WarnContext(ctx, "the edit of worker "+running.Name+" needs a restart of this command; until then its nodes start as before")
		}
		last = now
	}
}
