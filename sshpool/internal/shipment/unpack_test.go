package shipment

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func archive(t *testing.T, headers ...tar.Header) io.Reader {
	var content bytes.Buffer
	w := tar.NewWriter(&content)
	for _, header := range headers {
		header.Mode = 0o755
		require.NoError(t, w.WriteHeader(&header))
	}
	require.NoError(t, w.Close())
	return &content
}

func TestNamesThatAHostSendsNeverWriteOutsideTheDestination(t *testing.T) {
	top := tar.Header{Name: ".", Typeflag: tar.TypeDir}
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	link := func(name, to string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: to}
	}
	outer := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"dots":             {top, file("../escaped")},
		"an absolute name": {top, file(filepath.Join(outer, "escaped"))},
		"through a link":   {top, link("up", ".."), file("up/escaped")},
		"an absolute link": {top, link("out", outer), file("out/escaped")},
		"a hard link":      {top, {Name: "x", Typeflag: tar.TypeLink, Linkname: "../escaped"}},
		"a link on top":    {link(".", outer), file("escaped")},
		"another top":      {file("escaped")},
	} {
		dest := filepath.Join(outer, "dest")
		require.Error(t, Unpack(archive(t, headers...), "results", dest), name)
		require.NoError(t, os.RemoveAll(dest))
		left, _ := os.ReadDir(outer)
		assert.Empty(t, left, name)
	}
}

func TestALinkFromAnEarlierCopyIsNotFollowedOut(t *testing.T) {
	outside, dest := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(outside, filepath.Join(dest, "results")))
	require.Error(t, Unpack(archive(t, tar.Header{Name: ".", Typeflag: tar.TypeDir}, tar.Header{Name: "x", Typeflag: tar.TypeReg}), "results", dest))
	assert.NoFileExists(t, filepath.Join(outside, "x"))
}

func TestACutCopySpoilsNoOlderFile(t *testing.T) {
	dest := filepath.Join(t.TempDir(), "result")
	require.NoError(t, os.WriteFile(dest, []byte("older"), 0o644))
	var cut bytes.Buffer
	require.NoError(t, tar.NewWriter(&cut).WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeReg, Size: 100}))
	require.Error(t, Unpack(&cut, "result", dest))
	content, err := os.ReadFile(dest)
	require.NoError(t, err)
	assert.Equal(t, "older", string(content))
	left, _ := os.ReadDir(filepath.Dir(dest))
	assert.Len(t, left, 1)
}
