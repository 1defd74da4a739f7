package elastic_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// selfWith calls Self with only the given POOL_ variables.
func selfWith(t *testing.T, variables string) (elastic.Identity, error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "POOL_") {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for entry := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv("POOL_"+name, value)
	}
	return elastic.Self()
}

func TestSelfReadsEveryVariable(t *testing.T) {
	self, err := selfWith(t, `NODE_ID=big:7 HOST=big ADDR=10.0.0.7 PORT=4000 OWNER=ann WORKER=w MASTER=head:80 PREEMPTIBLE=1
		CPU=4 MEMORY_MB=8192 SCRATCH_MB=1 GPUS=0,3 WORK_DIR=/w SCRATCH_DIR=/s SECRETS_DIR=/x
		ORDINAL=0 RANK=1 SIZE=2 PEERS=[::1]:1,10.0.0.7:4000 LEADER=::1 LEADER_PORT=1 TAG_JOB_ID=a=b`)
	require.NoError(t, err)
	assert.Equal(t, elastic.Identity{
		ID: "big:7", Host: "big", Addr: "10.0.0.7", Port: 4000, Owner: "ann", Worker: "w", Master: "head:80", Preemptible: true,
		Resources: elastic.Resources{CPU: 4, Memory: 8 * elastic.GiB, Scratch: elastic.MiB, GPUs: []string{"0", "3"}},
		WorkDir:   "/w", ScratchDir: "/s", SecretsDir: "/x", Ordinal: new(0), Rank: 1, Size: 2, Peers: []string{"[::1]:1", "10.0.0.7:4000"},
		Leader: "::1", LeaderPort: 1, Tags: map[string]string{"JOB_ID": "a=b"},
	}, self)
}

func TestSelfLeavesZeroWhatDoesNotApply(t *testing.T) {
	self, err := selfWith(t, "NODE_ID=a:2 PORT= GPUS= ORDINAL= RANK= PEERS= PREEMPTIBLE=0")
	require.NoError(t, err)
	assert.Equal(t, elastic.Identity{ID: "a:2", Tags: map[string]string{}}, self)
}

func TestSelfTellsAMasterThatItIsNoWorker(t *testing.T) {
	_, err := selfWith(t, "OWNER=ann")
	assert.ErrorIs(t, err, elastic.ErrNotWorker)
}

func TestSelfNamesAVariableThatMakesNoSense(t *testing.T) {
	_, err := selfWith(t, "NODE_ID=a:2 CPU=many RANK=-1")
	assert.EqualError(t, err, "POOL_CPU=\"many\" is not a count\nPOOL_RANK=\"-1\" is not a count")
}
