//go:build linux

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// roleVariable makes this test binary a worker.
const roleVariable = "POOL_TEST_ROLE"

func playRole(role string) error {
	switch role {
	case "echo":
		return serveEcho()
	case "call":
		return callMaster()
	case "master":
		return playMaster(os.Args[1])
	case "hog":
		hoard := bytes.Repeat([]byte{1}, 200<<20)
		time.Sleep(time.Hour)
		runtime.KeepAlive(hoard)
	}
	return errors.New("no such role")
}

// serveEcho listens on its port once the file $GATE, if any, is there.
func serveEcho() error {
	for gate := os.Getenv("GATE"); gate != ""; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(gate); err == nil {
			break
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("POOL_PORT"))
	if err != nil {
		return err
	}
	fmt.Println("listening on", os.Getenv("POOL_PORT"))
	if err := os.WriteFile("listening", nil, 0o644); err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}()
	}
}

// callMaster tells its master its address and id, and calls again whenever the line drops.
func callMaster() error {
	for {
		conn, err := net.Dial("tcp", os.Getenv("POOL_MASTER"))
		if err != nil {
			return err
		}
		fmt.Fprintln(conn, os.Getenv("POOL_MASTER"), os.Getenv("POOL_NODE_ID"))
		_, _ = io.Copy(os.Stdout, conn)
		_ = conn.Close()
	}
}

// echoed sends text, closes its side, and returns all that comes back.
func echoed(t *testing.T, address, text string) string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		_, _ = io.WriteString(conn, text)
		_ = conn.(*net.TCPConn).CloseWrite()
	})
	back, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(back)
}
