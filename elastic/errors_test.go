package elastic_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func TestAPartialErrorNamesItsHostsAndKeepsTheirFailures(t *testing.T) {
	err := &elastic.PartialError{Hosts: []string{"a", "b"}, Err: io.EOF}
	assert.EqualError(t, err, "the list is partial: no answer from a, b\nEOF")
	assert.ErrorIs(t, err, io.EOF)
}
