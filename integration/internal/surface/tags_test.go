package surface

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheTagsOfPublicTypesCount(t *testing.T) {
	const other = "\ntype Other struct { A int `json:\"a\"` }"
	tags, err := ReadTags(fstest.MapFS{
		"lib/node.go": {Data: []byte("package lib\n" +
			"type Node struct {\n" +
			"ID string `json:\"id\"`\n" +
			"Dir string `json:\"dir,omitempty\"`\n" +
			"Secret string `json:\"-\"`\n" +
			"plain int\n" +
			"}\n" +
			"type private struct { A int `json:\"a\"` }")},
		"lib/node_test.go":     {Data: []byte("package lib" + other)},
		"lib/internal/x/x.go":  {Data: []byte("package x" + other)},
		"lib/testdata/data.go": {Data: []byte("package data" + other)},
		".tools/lib/node.go":   {Data: []byte("package lib" + other)},
		"cmd/main.go":          {Data: []byte("package main" + other)},
	})
	require.NoError(t, err)
	assert.Equal(t, Surface{
		"JSON field .id of lib.Node":  {"is always there"},
		"JSON field .dir of lib.Node": nil,
	}, Tags(tags))
}
