package render

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/bubble"
)

// countingQueue wants a number of nodes that depends on the second.
type countingQueue struct {
	began time.Time
	wants func(second int) (nodes int, err error)
}

func (q countingQueue) Demand(context.Context) (elastic.Demand, error) {
	nodes, err := q.wants(int(time.Since(q.began) / time.Second))
	return elastic.Demand{MinNodes: nodes, Anonymous: true}, err
}

func (countingQueue) Retire(context.Context, elastic.NodeID) error { return nil }

func TestTheScalersRecordsAreSentences(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		lab := elastictest.NewLab(elastictest.Host{Name: "a", CPU: 2}, elastictest.Host{Name: "b"})
		_, err := lab.Factory().Create(t.Context(), elastic.Request{})
		require.NoError(t, err)
		lab.Down("b")
		queue := countingQueue{began: time.Now(), wants: func(second int) (int, error) {
			switch {
			case second < 10:
				return 2, nil
			case second < 20:
				return 3, nil
			case second < 30:
				return 0, errors.New("it is gone")
			}
			return 0, nil
		}}
		var out strings.Builder
		policy := elastic.Policy{AdoptTimeout: time.Second, Logger: NewConsole(&out).Logger(slog.LevelInfo)}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		time.AfterFunc(25*time.Second, func() { lab.Kill("a:1") })
		require.ErrorIs(t, elastic.NewScaler(lab.Factory(), queue, policy).Run(ctx), context.DeadlineExceeded)

		for _, line := range []string{
			"pool: adopted 1 node\n",
			"pool: warning: an earlier master may have left nodes on b; starting none for up to 1s, as the list is partial: no answer from b\n",
			"pool: started node a:2\n",
			"pool: waiting for room: 1 CPU: no capacity\n",
			"pool: warning: cannot read the queue: it is gone\n",
			"pool: warning: node a:1 has ended cause=exit\n",
			"pool: stopping node a:2: it is idle\n",
		} {
			assert.Contains(t, out.String(), line)
		}
	})
}
