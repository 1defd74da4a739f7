package admit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPinningTakesWholeCoresFirst(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	assert.Equal(t, []int{0, 1, 4, 5}, pickCPUs(cores, nil, 4))
	assert.Equal(t, []int{1, 5}, pickCPUs(cores, []int{0}, 2))
	assert.Equal(t, []int{0, 4, 6}, pickCPUs(cores, []int{2}, 3), "the odd one goes to the core that is already split")
	assert.Equal(t, []int{7}, pickCPUs(cores, []int{0, 1, 2, 3, 4, 5, 6}, 2))
}
