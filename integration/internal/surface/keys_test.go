package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysAreFoundThroughReferencesListsAndNames(t *testing.T) {
	keys, err := ReadKeys([]byte(`{
		"additionalProperties": false,
		"properties": {
			"placement": {"enum": ["pack", "spread", null], "examples": ["spread"]},
			"workers": {"additionalProperties": {"$ref": "#/$defs/worker"}}
		},
		"$defs": {
			"worker": {"properties": {
				"port": {"anyOf": [{"type": "integer"}, {"const": "auto"}]},
				"files": {"anyOf": [{"$ref": "#/$defs/file"}, {"items": {"$ref": "#/$defs/file"}}]}
			}},
			"file": {"properties": {"path": {}}}
		}
	}`))
	require.NoError(t, err)
	assert.Equal(t, Surface{
		"config key placement":              {`takes "pack"`, `takes "spread"`},
		"config key workers":                nil,
		"config key workers.*.port":         {`takes "auto"`},
		"config key workers.*.files":        nil,
		"config key workers.*.files.path":   nil,
		"config key workers.*.files[].path": nil,
	}, Keys(keys))
	assert.Equal(t, []any{"spread"}, keys[0].Examples)
}

func TestASchemaThatIsNoJSONIsAnError(t *testing.T) {
	_, err := ReadKeys([]byte("{"))
	assert.ErrorContains(t, err, "reading the schema")
}
