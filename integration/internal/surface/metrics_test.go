package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMetricsHaveTypesAndLabels(t *testing.T) {
	assert.Equal(t, Surface{
		"metric pool_nodes": {"has the label host", "has the label worker", "is a gauge"},
		"metric pool_looks": {"is a counter"},
	}, Metrics(`# HELP pool_nodes Live nodes.
# TYPE pool_nodes gauge
pool_nodes{host="a",worker="say \"x=\"y\"\""} 1
# TYPE pool_looks counter
pool_looks 3
`))
}
