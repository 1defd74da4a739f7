//go:build release

package main

import (
	"embed"
	"io/fs"
)

//go:embed agents
var prebuilt embed.FS

// agents returns those that cmd/pool-agents wrote, so that a release needs no Go toolchain.
func agents() fs.FS { return prebuilt }
