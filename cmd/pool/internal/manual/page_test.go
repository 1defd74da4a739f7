package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/cli"
)

func TestTheMainPageLeadsToEachCommandsOwn(t *testing.T) {
	root := cli.Commands()
	for _, cmd := range root.Commands() {
		assert.Contains(t, page(root), `.BR pool\-`+cmd.Name()+" (1)")
	}
	status, _, err := root.Find([]string{"status"})
	require.NoError(t, err)
	assert.Contains(t, page(status), `\fB\-\-interval\fR \fIDURATION\fR`)
	assert.Contains(t, page(status), `\fB\-c, \-\-config\fR \fIFILE\fR`)
}

func TestHelpIsNeverReadAsRoff(t *testing.T) {
	assert.Equal(t, `\&./a \-b \(aq\en\(aq`+"\n"+`\&./c`, escape(`./a -b '\n'`+"\n./c"))
}
