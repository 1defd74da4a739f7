package sshpool

import (
	"fmt"
	"strings"
)

// ConfigError is what the user must fix in a config, a list of hosts or a worker.
type ConfigError struct {
	// Problems holds one line for each: "key: cause", after "file:line: " if it has those.
	Problems []string
}

// Error lists every problem.
func (e *ConfigError) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0]
	}
	return fmt.Sprintf("%d problems:\n  %s", len(e.Problems), strings.Join(e.Problems, "\n  "))
}
