// Manual writes the man pages and completion scripts of a release into a folder. It is a
// program of its own so that pool does not carry it.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual DIR")
		os.Exit(2)
	}
	dir := os.Args[1]
	if err := errors.Join(writePages(filepath.Join(dir, "man")), writeCompletions(filepath.Join(dir, "completions"))); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func writePages(dir string) error {
	root := cli.Commands()
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write([]byte(page(cmd)))
		if err := errors.Join(err, packer.Close(), write(dir, pageName(cmd)+".1.gz", packed.Bytes())); err != nil {
			return err
		}
	}
	return nil
}

func writeCompletions(dir string) error {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		var script bytes.Buffer
		if (cli.Program{Stdout: &script, Stderr: os.Stderr}).Main(context.Background(), []string{"completion", shell}) != 0 {
			return fmt.Errorf("pool completion %s failed", shell)
		}
		if err := write(dir, "pool."+shell, script.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func write(dir, name string, content []byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), content, 0o644)
}
