//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// environment is the login's, then the inventory's and the worker's, then pool's own.
func (n *node) environment(ctx context.Context) ([]string, error) {
	own := n.ownVariables()
	// The shell gets them too, so that activate can use them.
	env := overlay(n.orders.Environ, own)
	if !n.spec.Login {
		return unbuffered(env), nil
	}
	login, err := captureLogin(ctx, n.children, n.reports, loginOrders{
		token: n.token, env: env, activate: n.spec.Activate,
	})
	if err != nil {
		return nil, err
	}
	syscall.Umask(login.umask)
	return unbuffered(overlay(login.env, own)), nil
}

// unbuffered keeps Python from holding its output back, as it does for a pipe: the log would
// lag by hours, and lose that output to a KILL. A value that the user set, even an empty one, stands.
func unbuffered(env []string) []string {
	const name = "PYTHONUNBUFFERED"
	if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
		return env
	}
	return append(env, name+"=1")
}

func (n *node) ownVariables() map[string]string {
	claim, folders := n.claim(), n.rec.Folders
	grant, gpus := claim.Grant, strings.Join(claim.Grant.GPUs, ",")
	vars := map[string]string{"OMP_NUM_THREADS": strconv.Itoa(grant.CPU)}
	maps.Copy(vars, n.spec.Env)
	maps.Copy(vars, n.spec.Vars)
	maps.Copy(vars, map[string]string{
		"POOL_NODE_ID":         fmt.Sprintf("%s:%d", vars["POOL_HOST"], claim.Process.PID),
		"POOL_CPU":             strconv.Itoa(grant.CPU),
		"POOL_MEMORY_MB":       strconv.FormatInt(grant.Memory>>20, 10),
		"POOL_SCRATCH_MB":      strconv.FormatInt(grant.Scratch>>20, 10),
		"POOL_GPUS":            gpus,
		"CUDA_VISIBLE_DEVICES": gpus,
		"CUDA_DEVICE_ORDER":    "PCI_BUS_ID",
		"POOL_PORT":            "",
		"POOL_WORK_DIR":        folders.Work,
		"POOL_SCRATCH_DIR":     folders.Scratch,
		"POOL_SECRETS_DIR":     folders.Secrets,
		"PWD":                  n.rec.Workdir,
	})
	if grant.Port > 0 {
		vars["POOL_PORT"] = strconv.Itoa(grant.Port)
	}
	for name, value := range vars {
		vars[name] = strings.ReplaceAll(value, wire.OwnPort, vars["POOL_PORT"])
	}
	return vars
}

// overlay sets variables, and drops those that only describe the shell they came from.
func overlay(env []string, vars map[string]string) []string {
	merged := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := vars[name]
		return replaced || name == "_" || name == "OLDPWD" || name == "SHLVL"
	})
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		merged = append(merged, name+"="+vars[name])
	}
	return merged
}

func lookupEnv(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
