package surface

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoutesAreThePathsThatAnswerGET(t *testing.T) {
	paths, err := ReadRoutes(fstest.MapFS{"cmd/web/server.go": {Data: []byte(`package web
		func routes() {
			mux.HandleFunc("GET /{$}", page)
			mux.Handle("/metrics", metrics)
			mux.HandleFunc("POST /stop", stop)
			logger.Handle(ctx, record)
			path.Join("/etc", name)
		}`)}}, "cmd")
	require.NoError(t, err)
	assert.Equal(t, []string{"/", "/metrics"}, paths)
}
