//go:build linux

package supervisor

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

func TestASupervisorIsFoundByItsSocketAlone(t *testing.T) {
	link := Link{Token: "listeningtest", Process: record.Process{PID: os.Getpid()}}
	assert.NotContains(t, Listening(), link)
	listener, err := net.Listen("unix", address(link.Token, link.Process.PID))
	require.NoError(t, err)
	defer listener.Close()
	assert.Contains(t, Listening(), link)
	assert.True(t, link.Ours())
}

func TestOtherSocketsAreNoSupervisors(t *testing.T) {
	assert.Empty(t, parseSockets(`Num RefCount Protocol Flags Type St Inode Path
0: 00000002 00000000 00010000 0001 01 11
0: 00000002 00000000 00010000 0001 01 12 /run/pool-sometoken-7
0: 00000002 00000000 00010000 0001 01 13 @pool-../../etc-7
0: 00000002 00000000 00010000 0001 01 14 @pool-sometoken-7x
0: 00000003 00000000 00000000 0001 03 15 @pool-connected-7
`))
}
