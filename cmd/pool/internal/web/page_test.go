package web

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	pageText   = `document.body.innerText`
	pageColour = `getComputedStyle(document.body).backgroundColor`
	pageWidth  = `document.documentElement.scrollWidth`
)

func TestThePageIsLightOrDarkAndFitsAPhone(t *testing.T) {
	b := newBrowser(t)
	b.emulate("light", 1400)
	b.open(newSite(t, busyLab(), time.Hour).url)
	for _, want := range []string{"0 vision", "1 bob (outside the pool)", "2 free", "driver mismatch", "97% busy", "16.2", "24 of 64", "fan replacement", "connection refused"} {
		assert.Contains(t, b.eval(pageText), want)
	}
	assert.Equal(t, "rgb(244, 245, 247)", b.eval(pageColour))
	b.screenshot("light")

	b.emulate("dark", 1400)
	assert.Equal(t, "rgb(16, 19, 24)", b.eval(pageColour))
	b.screenshot("dark")

	b.emulate("light", 360)
	assert.EqualValues(t, 360, b.eval(pageWidth))
	b.screenshot("phone")

	assert.Empty(t, b.eval(`performance.getEntriesByType("resource").map(r => r.name)`), "it loads nothing else")
	assert.Empty(t, b.complaints)
}

func TestThePageFollowsTheHostsAsTextAndSaysWhenItCannot(t *testing.T) {
	b := newBrowser(t)
	b.emulate("dark", 360)
	s := newSite(t, busyLab(), 50*time.Millisecond)
	b.open(s.url)
	b.eval(`window.sameDocument = true`)

	s.status.Store(new(markedUpLab()))
	b.await(pageText + `.includes("onerror")`)
	assert.Equal(t, true, b.eval(`window.sameDocument`))
	assert.Contains(t, b.eval(pageText), spelled)
	assert.NotRegexp(t, "[\x1b\u202e\ufffd]", b.eval(pageText))
	assert.EqualValues(t, 0, b.eval(`document.images.length`))
	assert.EqualValues(t, 360, b.eval(pageWidth))
	assert.NotContains(t, b.eval(pageText), "does not answer")
	assert.Empty(t, b.complaints)

	s.stop()
	b.await(pageText + `.includes("pool serve does not answer")`)
	assert.Contains(t, b.eval(pageText), "gpu01")
	b.screenshot("stale")
}
