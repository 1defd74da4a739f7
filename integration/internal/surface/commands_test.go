package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChangesToACommand(t *testing.T) {
	count := Flag{Name: "count", Shorthand: "n", TakesValue: true}
	tree := func(sub Command) Surface {
		return Commands(Command{Names: []string{"pool"}, Commands: []Command{sub}})
	}
	start := func(flags ...Flag) Command {
		return Command{Names: []string{"start"}, Words: []string{"now"}, Flags: flags}
	}
	for name, test := range map[string]struct {
		today Command
		want  []string
	}{
		"a new flag": {start(count, Flag{Name: "wait"}), nil},
		"a new name, with the old as an alias": {
			Command{Names: []string{"begin", "start"}, Words: []string{"now"}, Flags: []Flag{count}},
			nil,
		},
		"a new name alone": {
			Command{Names: []string{"begin"}, Words: []string{"now"}, Flags: []Flag{count}},
			[]string{"command pool start is gone", "flag --count of pool start is gone", "shorthand -n of pool start is gone"},
		},
		"a lost word": {
			Command{Names: []string{"start"}, Flags: []Flag{count}},
			[]string{"command pool start no longer takes the word now"},
		},
		"a value that became a switch": {
			start(Flag{Name: "count", Shorthand: "n"}),
			[]string{"flag --count of pool start no longer takes a value; today it is a switch"},
		},
		"a shorthand that moved": {
			start(Flag{Name: "count", TakesValue: true}, Flag{Name: "name", Shorthand: "n", TakesValue: true}),
			[]string{"shorthand -n of pool start no longer stands for --count; today it stands for --name"},
		},
	} {
		assert.Equal(t, test.want, Breaks(tree(start(count)), tree(test.today)), name)
	}
}
