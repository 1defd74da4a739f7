package workerkey

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
)

// withFlags sets flags, each written as "name=text", on a worker.
func withFlags(t *testing.T, w deploy.Worker, flags ...string) deploy.Worker {
	t.Helper()
	keys := Table(&w)
	for _, written := range flags {
		name, text, _ := strings.Cut(written, "=")
		row := slices.IndexFunc(keys, func(k Key) bool { return k.FlagName() == name })
		require.NoError(t, keys[row].Set(text), written)
	}
	return w
}

func TestEveryFieldOfAWorkerHasARow(t *testing.T) {
	var w deploy.Worker
	set := map[string]bool{"NoExtraArgs": true} // A command after "--" sets it.
	texts := []string{"2-8", "1", "1m", "always", "port", "k=env:V"}
	for _, key := range Table(&w) {
		require.True(t, slices.ContainsFunc(texts, func(text string) bool { return key.Set(text) == nil }), key.FlagName())
		for _, value := range []reflect.Value{reflect.ValueOf(w), reflect.ValueOf(w.Request)} {
			for field, v := range value.Fields() {
				set[field.Name] = set[field.Name] || !v.IsZero()
			}
		}
	}
	for name, isSet := range set {
		assert.True(t, isSet, "no row sets %s", name)
	}
}

func TestEveryRowIsCompleteAndHasNamesOfItsOwn(t *testing.T) {
	taken := map[string]bool{}
	for _, key := range Table(new(deploy.Worker)) {
		assert.NotEmpty(t, key.Usage(), key.FlagName())
		assert.NotContains(t, key.Usage(), "`", "the help would take it for the operand")
		names := []string{"--" + key.FlagName()}
		if key.Name != "" {
			assert.True(t, json.Valid([]byte(example(key))), key.Name)
			names = append(strings.Fields(key.Elsewhere), names[0], key.Name)
		}
		for _, name := range names {
			assert.False(t, taken[name], "%s comes twice", name)
			taken[name] = true
		}
	}
}

func TestAPatternIsLeftOutOfTheFilesBeforeAndAfterIt(t *testing.T) {
	base := deploy.Worker{Files: []deploy.File{{Path: "a", Exclude: []string{"own"}}}}
	assert.Equal(t, []deploy.File{
		{Path: "a", Exclude: []string{"own", "x", "y"}},
		{Path: "b", Exclude: []string{"x", "y"}},
		{Path: "c", Exclude: []string{"x", "y"}},
	}, withFlags(t, base, "exclude=x", "file=b", "exclude=y", "file=c").Files)
	assert.Equal(t, []deploy.File{{Path: "a", Exclude: []string{"own"}}}, base.Files)
}

func TestAFileWithAColonInItsNameIsNotSplit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "12:30.log")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	assert.Equal(t, []deploy.File{{Path: path}}, withFlags(t, deploy.Worker{}, "file="+path).Files)
}

func TestAFlagRefusesWhatAnUnsetShellVariableLeaves(t *testing.T) {
	for _, key := range Table(new(deploy.Worker)) {
		mayBeEmpty := slices.Contains([]string{"activate", "workdir", "master", "exclude"}, key.FlagName())
		assert.Equal(t, mayBeEmpty, key.Set("") == nil, "whether --%s may be empty; if an empty value means something, list it here", key.FlagName())
	}
}
