package sshdlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// Extra returns the path of an optional program, such as dropbear, zsh, fish, tcsh, busybox or
// micromamba. Without it the test is [NotTried].
func Extra(tb testing.TB, name string) string {
	tb.Helper()
	path := findProgram(name)
	if path == "" {
		NotTried(tb, name+" (not installed)")
	}
	return path
}

// NotTried skips a test for want of something, which make test then names at its end.
// Where $CI is set it fails the test, so that nothing goes untried there.
func NotTried(tb testing.TB, what string) {
	tb.Helper()
	message := "not tried: " + what
	if os.Getenv("CI") != "" {
		tb.Fatal(message)
	}
	// go test shows the reason for a skip only with -v.
	if path := os.Getenv("POOL_TEST_NOT_TRIED"); path != "" {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		require.NoError(tb, err)
		defer f.Close()
		_, err = fmt.Fprintln(f, message)
		require.NoError(tb, err)
	}
	tb.Skip(message)
}

// findProgram also looks where servers are installed, which an ordinary user's PATH leaves out.
func findProgram(name string) string {
	for _, dir := range []string{"", "/usr/sbin", "/usr/local/sbin", "/usr/lib/dropbear", filepath.Join(toolsDir(), "bin")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return ""
}

// toolsDir is .tools in the checkout, wherever the test has changed directory to.
func toolsDir() string {
	_, source, _, _ := runtime.Caller(0)
	if !filepath.IsAbs(source) { // built with -trimpath
		source, _ = os.Getwd()
	}
	for dir := source; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			return filepath.Join(dir, ".tools")
		}
	}
	return ".tools"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
