//go:build linux

package probe

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

func TestAnyFieldOfACardMayBeMissing(t *testing.T) {
	assert.Equal(t, []record.Card{
		{ID: "0", UUID: "GPU-1", Memory: 16 << 20, MemoryUsed: 1 << 20, Utilization: 3, Model: "Tesla, with a comma"},
		{ID: "1", Memory: record.Unread, MemoryUsed: record.Unread, Utilization: record.Unread},
	}, parseCards("WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n0, GPU-1, 16, 1, 3, Tesla, with a comma\r\n[N/A], [N/A], [N/A], [Not Supported], N/A, [N/A]\n"))
}

func TestOnlyADisplaysFewMiBAreNoUse(t *testing.T) {
	assert.Equal(t, []cardUser{{UUID: "GPU-1", PID: 7}, {UUID: "GPU-2", PID: 8}}, parseUsers("GPU-1, 6, 4\nGPU-1, 7, 300\nGPU-2, 8, [N/A]\nNo running processes found\n"))
}
