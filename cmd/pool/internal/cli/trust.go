package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

// keyFetches stays below the ten unauthenticated connections that a bastion's sshd allows.
const keyFetches = 8

type trustFlags struct {
	fingerprints []string
	yes, replace bool
}

func (a *app) trustCommand() *cobra.Command {
	var flags trustFlags
	cmd := &cobra.Command{
		Use:   "trust [HOST...]",
		Short: "Check host keys, and add them to known_hosts",
		Long: `Show the key of each host, or of all in the config, and ask before adding the
new ones to known_hosts. Compare them with what this prints on the host:

  for key in /etc/ssh/ssh_host_*.pub; do ssh-keygen -lf "$key"; done`,
		Example: `pool trust 'gpu[01-04]'
pool trust big --fingerprint SHA256:uNiVztksCsDhcc0u9e8BujQXVUpK...
pool trust --replace gpu03       # after it was reinstalled`,
		ValidArgsFunction: a.completeHosts,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withHosts(cmd.Context(), args, func(ctx context.Context, pool *sshpool.Pool, hosts []string) error {
				return a.trust(ctx, pool, hosts, flags)
			})
		},
	}
	cmd.Flags().StringArrayVar(&flags.fingerprints, "fingerprint", nil, "do not ask; trust only a key with this `SHA256:...`, which may be repeated")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask; trust whatever key is offered")
	cmd.Flags().BoolVar(&flags.replace, "replace", false, "also replace a key that has changed")
	return cmd
}

func (a *app) trust(ctx context.Context, pool *sshpool.Pool, hosts []string, flags trustFlags) error {
	keys, problems := fetchKeys(ctx, pool, hosts)
	if err := errors.Join(ctx.Err(), a.print(render.HostKeys(keys, a.style()))); err != nil {
		return err
	}
	var wanted []sshpool.HostKey
	for _, key := range keys {
		if err := flags.object(key); err != nil {
			problems = append(problems, err)
		} else if key.Status != sshpool.KeyKnown {
			wanted = append(wanted, key)
		}
	}
	if len(wanted) > 0 && !flags.yes && len(flags.fingerprints) == 0 {
		if err := a.askToTrust(ctx, len(wanted)); err != nil {
			return errors.Join(append(problems, err)...)
		}
	}
	for _, key := range wanted {
		if err := pool.Trust(ctx, key, flags.replace); err != nil {
			problems = append(problems, err)
		} else {
			a.console.Say("%s is now trusted", key.Host)
		}
	}
	return errors.Join(problems...)
}

// fetchKeys returns the keys of the hosts that answered, in order, and the others' errors.
func fetchKeys(ctx context.Context, pool *sshpool.Pool, hosts []string) (keys []sshpool.HostKey, problems []error) {
	fetched, errs := make([]sshpool.HostKey, len(hosts)), make([]error, len(hosts))
	var group errgroup.Group
	group.SetLimit(keyFetches)
	for i, host := range hosts {
		group.Go(func() error {
			fetched[i], errs[i] = pool.HostKey(ctx, host)
			return nil
		})
	}
	_ = group.Wait() // Each host's error is in errs.
	for i, err := range errs {
		if err != nil {
			problems = append(problems, err)
		} else {
			keys = append(keys, fetched[i])
		}
	}
	return keys, problems
}

// object returns why the flags do not allow a key to be trusted, whatever the user answers.
func (f trustFlags) object(key sshpool.HostKey) error {
	matches := func(given string) bool {
		return strings.TrimRight(strings.TrimPrefix(given, "SHA256:"), "=") == strings.TrimPrefix(key.Fingerprint, "SHA256:")
	}
	switch {
	case key.Status == sshpool.KeyRevoked:
		return fmt.Errorf("%s: its key is revoked (%s line %d)", key.Host, key.File, key.Line)
	case len(f.fingerprints) > 0 && !slices.ContainsFunc(f.fingerprints, matches):
		return fmt.Errorf("%s: its %s key is %s, which is not a fingerprint that you gave", key.Host, key.Type, key.Fingerprint)
	case key.Status == sshpool.KeyChanged && !f.replace:
		return fmt.Errorf("%s: its key is not the one in %s line %d; if it was reinstalled, run this again with --replace", key.Host, key.File, key.Line)
	}
	return nil
}

func (a *app) askToTrust(ctx context.Context, keys int) error {
	if _, ok := terminalOf(a.Stdin); !ok {
		return errors.New("no key was added, since there is no terminal to ask on; give --fingerprint, or --yes")
	}
	yes, err := a.confirm(ctx, "Trust "+render.Count(keys, "new key")+"?")
	if err == nil && !yes {
		err = errors.New("no key was added")
	}
	return err
}
