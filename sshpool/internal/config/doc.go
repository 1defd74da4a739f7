// Package config reads config files as people type them.
//
// [Load] parses a file and its includes into one tree, whose scalars stay text and keep
// their lines. A [Field] is a place in that tree: it reads its text as a number, a size
// or a path, and on failure notes the problem in a [Report] and yields the zero value,
// so that one pass finds every problem. The grammars of sizes, durations, ranges and
// host entries are plain functions, which flags share with the file.
//
// The package touches nothing itself: files reach it through a [Disk].
package config
