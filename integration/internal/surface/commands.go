package surface

import (
	"slices"
)

// Command is a command of pool, as integration/testdata/commandtree prints it.
type Command struct {
	// Names are the command's name and its aliases.
	Names []string
	// Words are the fixed choices for its argument, such as the shells of pool completion.
	Words []string
	// Flags include the global ones.
	Flags    []Flag
	Commands []Command
}

// Flag is a flag of a command.
type Flag struct {
	Name       string
	Shorthand  string
	TakesValue bool
}

// Commands describes a tree of commands. A command may get a new name if the old one stays as an alias.
func Commands(root Command) Surface {
	s := Surface{}
	s.addCommand("", root)
	return s
}

func (s Surface) addCommand(prefix string, command Command) {
	for _, name := range command.Names {
		path := prefix + name
		s.Add("command " + path)
		for _, word := range command.Words {
			s.Add("command "+path, "takes the word "+word)
		}
		for _, flag := range command.Flags {
			s.addFlag(path, flag)
		}
		for _, sub := range command.Commands {
			s.addCommand(path+" ", sub)
		}
	}
}

func (s Surface) addFlag(command string, flag Flag) {
	kind := "is a switch"
	if flag.TakesValue {
		kind = "takes a value"
	}
	s.Add("flag --"+flag.Name+" of "+command, kind)
	if flag.Shorthand != "" {
		s.Add("shorthand -"+flag.Shorthand+" of "+command, "stands for --"+flag.Name)
	}
}

// HasFlag reports whether the command takes a flag of that name.
func (c Command) HasFlag(name string) bool {
	return slices.ContainsFunc(c.Flags, func(flag Flag) bool { return flag.Name == name })
}
