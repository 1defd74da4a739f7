package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVariablesArePoolsOwnAndThoseOfTheManual(t *testing.T) {
	const manual = "| `OMP_NUM_THREADS` | in the order of `CUDA_DEVICE_ORDER=PCI_BUS_ID`, and not of HOME |"
	assert.Equal(t, Surface{
		"variable POOL_PORT":         nil,
		"variable POOL_RANK":         {"has a value"},
		"variable OMP_NUM_THREADS":   {"has a value"},
		"variable CUDA_DEVICE_ORDER": {"has a value"},
	}, Variables(manual,
		"HOME=/home/ann\x00POOL_PORT=\x00POOL_RANK=0\x00OMP_NUM_THREADS=1\x00",
		"POOL_RANK=\x00CUDA_DEVICE_ORDER=PCI_BUS_ID\x00",
	))
}
