package fleet

import (
	"fmt"
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"
)

// Each calls do for all items at once, and returns their errors by index. The dialer bounds
// the logins; a call on an open connection costs little, and one that stalls holds up no other.
func Each[T any](items []T, do func(i int, item T) error) []error {
	errs := make([]error, len(items))
	if len(items) == 1 {
		errs[0] = do(0, items[0])
		return errs
	}
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return errs
}

// Where returns a new list of the items that pass a test.
func Where[T any](items []T, passes func(T) bool) (passed []T) {
	for _, item := range items {
		if passes(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// Join makes one error of every host's failure, a line each, or returns nil.
func Join(errs ...error) error {
	joined := multierror.Append(&multierror.Error{ErrorFormat: func(all []error) string {
		lines := make([]string, len(all))
		for i, err := range all {
			lines[i] = err.Error()
		}
		return strings.Join(lines, "\n")
	}}, errs...)
	if joined.Len() == 1 {
		return joined.Errors[0]
	}
	return joined.ErrorOrNil()
}

// Abridge lists names for a message: the first few, and how many more there are.
func Abridge(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
