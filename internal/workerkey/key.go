// Package workerkey is the one table of a worker's keys. A key's name, parser, help and part in
// the worker's version stand in [Table] and nowhere else: the config file and the command's flags
// read it, and go generate writes pool.schema.json and the tables in docs/ from it.
//
// To add a key, give [deploy.Worker] a field and the table a row, and run go generate here.
package workerkey

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pool/pool/deploy"
)

//go:generate go test . -run TestGenerated -update

// Key is a row of the table.
type Key struct {
	// Name is the key in a config file. It is empty for a flag that has no key of its own.
	Name string
	// Flag is needed only where the flag is not Name with "-" for "_". See [Key.FlagName].
	Flag string
	// Section is the heading under which the command's help lists the flag.
	Section string
	// Help is a phrase of plain text, for the help, the docs and the schema.
	Help string
	// FlagHelp takes the place of Help and Default for a flag that is written unlike its key.
	FlagHelp string
	// Note is more, in sentences of Markdown, for the docs and the schema.
	Note    string
	Default string
	// Example is JSON for the schema. It differs from the default. A switch needs none.
	Example string
	// Elsewhere lists what other launchers call the key, for a suggestion. See [parse.Fold].
	Elsewhere string
	Value

	// revision and setting are the key's part in [Revision] or in [Settings], if it has one.
	revision part
	setting  setting
}

// FlagName is the flag without its dashes.
func (k Key) FlagName() string { return cmp.Or(k.Flag, strings.ReplaceAll(k.Name, "_", "-")) }

// Usage is the flag's line in the help.
func (k Key) Usage() string {
	if k.FlagHelp == "" && k.Default != "" {
		return k.Help + " (default: " + k.Default + ")"
	}
	return cmp.Or(k.FlagHelp, k.Help)
}

// Keys is the table, bound to one worker.
type Keys []Key

// Named returns a key that is known to be in the table.
func (keys Keys) Named(name string) Key {
	return keys[slices.IndexFunc(keys, func(k Key) bool { return k.Name == name })]
}

// Field is a key's value in a config file. Each method reports for itself what is wrong.
type Field interface {
	// Parse hands a single value to set. It does nothing for a null.
	Parse(set func(text string) error)
	Text() string
	HostPath() string
	Command() []string
	Pairs() map[string]string
	HostNames() []string
	Programs() map[string]string
	Files() []deploy.File
	Secrets() []deploy.Secret
	Steps() []deploy.Step
	Ready() deploy.Ready
}
