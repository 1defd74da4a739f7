package elastic

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANodeWhoseIDHasRecurredInheritsNothing(t *testing.T) {
	earlier := Node{ID: "a:1", State: Running, Started: noon}
	later := Node{ID: "a:1", State: Running, Started: noon.Add(time.Hour)}
	end := Event{Kind: NodeExited, Node: earlier}
	for name, life := range map[string]func(r *roster){
		"the earlier one's end is heard first": func(r *roster) {
			r.happened(end)
			r.created(r.launched(order{}), later)
		},
		"it is heard during the start": func(r *roster) {
			create := r.launched(order{})
			r.happened(end)
			r.created(create, later)
		},
		"it is heard after the start": func(r *roster) {
			r.created(r.launched(order{}), later)
			r.happened(end)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoster(Policy{}.withDefaults())
			r.saw(earlier).retired = true
			life(r)
			require.Contains(t, r.nodes, later.ID)
			assert.Equal(t, later, r.nodes[later.ID].Node)
			assert.False(t, r.nodes[later.ID].retired)
			assert.Empty(t, r.setbacks)
		})
	}
}
