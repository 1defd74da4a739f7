package web

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

type object = map[string]any

// browser is one tab of a headless Chromium. It is driven over the DevTools pipe, which
// needs no port, and whose end is also Chromium's.
type browser struct {
	t        *testing.T
	requests *os.File
	replies  *bufio.Reader
	session  string
	calls    int
	// complaints are the page's exceptions and the browser's log, where a blocked style or script shows.
	complaints []string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	program, home := sshdlab.Extra(t, "chromium"), t.TempDir()
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + home, "--disable-gpu", "--no-first-run", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-crash-reporter",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It will not start as root otherwise.
	}
	theirRequests, requests, err := os.Pipe()
	require.NoError(t, err)
	defer theirRequests.Close()
	replies, theirReplies, err := os.Pipe()
	require.NoError(t, err)
	defer theirReplies.Close()
	require.NoError(t, replies.SetReadDeadline(time.Now().Add(3*patience)))

	chromium := exec.Command(program, args...)
	chromium.Env = append(os.Environ(), "HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home)
	chromium.ExtraFiles = []*os.File{theirRequests, theirReplies}
	chromium.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// With an output to copy, Wait also waits for the children, which hold it open.
	chromium.Stderr, chromium.WaitDelay = t.Output(), patience
	require.NoError(t, chromium.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL)
		_, _, _ = chromium.Wait(), requests.Close(), replies.Close()
	})

	b := &browser{t: t, requests: requests, replies: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Log.enable", object{}, nil)
	b.call("Runtime.enable", object{}, nil)
	return b
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.calls++
	request := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	data, err := json.Marshal(request)
	require.NoError(b.t, err)
	_, err = b.requests.Write(append(data, 0))
	require.NoError(b.t, err)
	for {
		data, err := b.replies.ReadBytes(0)
		require.NoError(b.t, err, method)
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		require.NoError(b.t, json.Unmarshal(data[:len(data)-1], &message))
		if message.Method == "Log.entryAdded" || message.Method == "Runtime.exceptionThrown" {
			b.complaints = append(b.complaints, string(message.Params))
		}
		if message.ID == b.calls {
			require.Empty(b.t, string(message.Error), method)
			if result != nil {
				require.NoError(b.t, json.Unmarshal(message.Result, result))
			}
			return
		}
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": url}, nil)
	b.await(`document.readyState == "complete" && location.href == "` + url + `/"`)
}

func (b *browser) eval(expression string) any {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true}, &reply)
	require.Empty(b.t, string(reply.ExceptionDetails), expression)
	return reply.Result.Value
}

func (b *browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); b.eval(condition) != true; <-time.After(poll) {
		require.True(b.t, time.Now().Before(deadline), "still false: %s\n%s", condition, b.complaints)
	}
}

func (b *browser) emulate(scheme string, width int) {
	b.t.Helper()
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 600}, nil)
}

// screenshot leaves a picture, which go test -artifacts keeps.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	var picture struct{ Data []byte }
	b.call("Page.captureScreenshot", object{"captureBeyondViewport": true}, &picture)
	require.NoError(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), picture.Data, 0o600))
}
