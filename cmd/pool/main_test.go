package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asCommand makes the test's own program the command, with the variable's value for its version.
const asCommand = "POOL_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if stamped, ok := os.LookupEnv(asCommand); ok {
		version = stamped
		main()
	}
	os.Exit(m.Run())
}

func pool(t *testing.T, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	var out, complaints strings.Builder
	command := exec.CommandContext(t.Context(), self, args...)
	command.Env = append(command.Environ(), asCommand+"=v1.2.3")
	command.Stdout, command.Stderr = &out, &complaints
	require.NoError(t, command.Start())
	_ = command.Wait() // The exit code says how it went.
	return out.String(), complaints.String(), command.ProcessState.ExitCode()
}

func TestAReleaseSaysTheVersionThatItWasStampedWith(t *testing.T) {
	stdout, stderr, code := pool(t, "version")
	assert.Regexp(t, `^pool v1\.2\.3 \(go`, stdout)
	assert.Empty(t, stderr)
	assert.Zero(t, code)
}

func TestAMistakeGoesToStderrAndIntoTheExitCode(t *testing.T) {
	stdout, stderr, code := pool(t, "frobnicate")
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "frobnicate")
	assert.Equal(t, 2, code)
}
