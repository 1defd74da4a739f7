//go:build !release

package main

import "io/fs"

// agents returns none, which has the library build them with the local Go toolchain.
func agents() fs.FS { return nil }
