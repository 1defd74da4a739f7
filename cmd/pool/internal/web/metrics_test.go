package web

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMetricsTellClaimsAndUseButGuessNothing(t *testing.T) {
	metrics := newSite(t, busyLab(), time.Hour).get(t, "/metrics")
	assert.Subset(t, strings.Split(metrics, "\n"), []string{
		`pool_host_state{host="gpu02",state="unreachable"} 1`,
		`pool_host_state{host="gpu02",state="up"} 0`,
		`pool_host_free_cpus{host="gpu01"} 40`,
		`pool_host_load1{host="gpu01"} 16.25`,
		`pool_gpu_state{gpu="1",host="gpu01",state="outside"} 1`,
		`pool_gpu_utilization_ratio{gpu="0",host="gpu01"} 0.97`,
		`pool_nodes{account="lab",host="gpu01",owner="speech",state="queued",worker="sweep"} 1`,
		`pool_claimed_cpus{account="lab",host="gpu01",owner="vision",worker="train"} 24`,
	})
	for _, absent := range []string{`{host="gpu02"}`, `host="big"`, `ratio{gpu="3"`, `owner="speech",worker="sweep"`} {
		assert.NotContains(t, metrics, absent)
	}
}

func TestLabelsStayTextInValidMetrics(t *testing.T) {
	metrics := newSite(t, markedUpLab(), time.Hour).get(t, "/metrics")
	assert.Contains(t, metrics, "owner="+strconv.Quote(spelled))
	assert.NotContains(t, metrics, "\x1b")
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}
