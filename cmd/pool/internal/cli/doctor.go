package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON, fix bool
	cmd := &cobra.Command{
		Use:   "doctor [HOST...]",
		Short: "Find what is wrong with hosts, and how to fix it",
		Long: `Check each host, or all in the config, step by step from its name to its login
profile, and give the fix for each failure. The exit code is 1 if a check fails.

--fix first turns on linger for your account, so that nodes outlive any logout,
and installs a systemd unit in your home that resumes waiting jobs at boot. It
needs no root, says what it changed, and pool clean --all undoes it.`,
		Example: `pool doctor
pool doctor --fix
pool doctor -v ann@big:2222`,
		ValidArgsFunction: a.completeHosts,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withHosts(cmd.Context(), args, func(ctx context.Context, pool *sshpool.Pool, hosts []string) error {
				diagnose := pool.Doctor
				if fix {
					diagnose = pool.Fix
				}
				diagnoses, err := diagnose(ctx, hosts...)
				if err != nil {
					return err
				}
				if asJSON {
					err = render.JSON(a.Stdout, map[string]any{"hosts": render.OrEmpty(diagnoses)}, true)
				} else {
					err = a.print(render.Diagnoses(diagnoses, a.style()))
				}
				return errors.Join(err, verdict(diagnoses))
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&fix, "fix", false, "turn on linger, and have waiting jobs resume at boot")
	return cmd
}

func verdict(diagnoses []sshpool.Diagnosis) error {
	sick := 0
	for _, d := range diagnoses {
		if slices.ContainsFunc(d.Checks, func(c sshpool.Check) bool { return c.Result == sshpool.CheckFailed }) {
			sick++
		}
	}
	if sick == 0 {
		return nil
	}
	return fmt.Errorf("%d of %s failed a check", sick, render.Count(len(diagnoses), "host"))
}
