//go:build linux

package ledger

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAMachineIsToldFromARebootedOne(t *testing.T) {
	for name, c := range map[string]struct {
		last, this          machine
		onOwnDisk, onShared bool
	}{
		"a reboot":           {machine{ID: "1", Name: "a"}, machine{ID: "1", Name: "a"}, true, true},
		"no id at all":       {machine{Name: "a"}, machine{Name: "a"}, true, true},
		"renamed, or cloned": {machine{ID: "1", Name: "a"}, machine{ID: "1", Name: "b"}, true, false},
		"a new id each boot": {machine{ID: "1", Name: "a"}, machine{ID: "2", Name: "a"}, true, false},
		"another machine":    {machine{ID: "1", Name: "a"}, machine{ID: "2", Name: "b"}, false, false},
		"another with no id": {machine{Name: "a"}, machine{Name: "b"}, false, false},
	} {
		assert.Equal(t, c.onOwnDisk, c.this.couldBe(c.last, true), name)
		assert.Equal(t, c.onShared, c.this.couldBe(c.last, false), name)
	}
}

func TestALedgerIsNotedOnceInEachBoot(t *testing.T) {
	l := openEmpty(t)
	noted := func() bool {
		noted, err := l.CheckMachine()
		require.NoError(t, err)
		return noted
	}
	assert.False(t, noted())
	require.NoError(t, l.NoteMachine())
	assert.True(t, noted())
	l.sys.Boot = "later"
	assert.False(t, noted())

	require.NoError(t, l.WriteJSON(l.machinePath(), machine{ID: "other", Name: "elsewhere"}, 0o600))
	_, err := l.CheckMachine()
	assert.ErrorContains(t, err, `belongs to the machine "elsewhere"`)
}

func TestALedgerThatNotesNoMachineIsRefusedOnlyWhileItsNodesRunElsewhere(t *testing.T) {
	l := openFixture(t)
	l.sys.Boot = "another"
	_, err := l.CheckMachine()
	require.NoError(t, err, "with no supervisor's lock it was a reboot")

	dir, err := os.Open(l.Dir)
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, unix.Flock(int(dir.Fd()), unix.LOCK_SH))
	_, err = l.CheckMachine()
	assert.ErrorContains(t, err, "another machine")
	l.sys.Boot = fixtureBoot
	_, err = l.CheckMachine()
	assert.NoError(t, err, "the lock is that of this machine's own nodes")
}
