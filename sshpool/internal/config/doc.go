// Package config reads config files as people type them, and checks a config from anywhere.
//
// [Load] parses a file and its includes into one tree, whose scalars stay text and keep
// their lines. A field is a place in that tree: it reads its text as a number, a size
// or a path, and on failure notes the problem in a report and yields the zero value,
// so that one pass finds every problem. The grammars of single values are in package
// parse and a worker's keys in package workerkey, both of which flags share with the file.
//
// The package touches nothing itself: files reach it through a [Disk].
package config
