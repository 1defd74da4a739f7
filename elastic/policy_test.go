package elastic_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

func TestAPolicyCanBeKeptAsJSON(t *testing.T) {
	text, err := json.Marshal(elastic.Policy{MaxNodes: 3, OnFailure: func(elastic.Failure) {}})
	require.NoError(t, err)
	var read elastic.Policy
	require.NoError(t, json.Unmarshal(text, &read))
	assert.Equal(t, elastic.Policy{MaxNodes: 3}, read)
}
