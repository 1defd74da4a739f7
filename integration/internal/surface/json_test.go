package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChangesToJSON(t *testing.T) {
	describe := func(text string) Surface {
		s, err := JSON("ps", []byte(text))
		require.NoError(t, err)
		return s
	}
	for _, test := range []struct{ released, today, want string }{
		{`{"a": 1}`, `{"a": 2.5, "b": 1}`, ""},
		{`[{"a": 1}, {}]`, `[{"a": 1}, {"a": 1}]`, ""},
		{`[{"a": 1}, {"a": null}]`, `[{"a": 1}]`, ""},
		{`{"a": [{}, {"b": 1}]}`, `{"a": [{}, {"c": 1}]}`, "JSON field .a[].b of ps is gone"},
		{`{"a": 1}`, `{"a": "1"}`, "JSON field .a of ps no longer is a number; today it is a string"},
		{`{"a": [true]}`, `{"a": [true, 1]}`, "JSON field .a[] of ps no longer is a boolean; today it is a boolean or a number"},
		{`{"a": "2026-01-02T03:04:05.6Z"}`, `{"a": "Friday"}`, "JSON field .a of ps no longer is a time; today it is a string"},
		{`{"a": []}`, `{"a": null}`, "JSON field .a of ps no longer is a list, nor is never null"},
		{`[{"a": 1}, {"a": 0}]`, `[{"a": 1}, {}]`, "JSON field [].a of ps no longer is always there"},
	} {
		var want []string
		if test.want != "" {
			want = []string{test.want}
		}
		assert.Equal(t, want, Breaks(describe(test.released), describe(test.today)), "%s, then %s", test.released, test.today)
	}
}

func TestAllSamplesOfAnOutputCount(t *testing.T) {
	s, err := JSON("ps", []byte(`{"a": null}`), []byte(`{"a": 1, "b": {}}`))
	require.NoError(t, err)
	assert.Equal(t, Surface{
		"JSON field .a of ps": {"is a number", "is always there"},
		"JSON field .b of ps": {"is an object", "is never null"},
	}, s)
}

func TestAnOutputThatIsNoJSONIsAnError(t *testing.T) {
	_, err := JSON("ps", []byte("ID HOST"))
	assert.ErrorContains(t, err, "ps gave no JSON")
}
