package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Self returns a Worker that ships the running program to each host and runs it with args.
// There the program learns that it is a worker from [elastic.Self]. What is shipped is the
// binary that runs, even after its file was rebuilt.
//
// The worker goes only to hosts of this machine's architecture; add others to its Programs.
// Build with CGO_ENABLED=0 unless the hosts have this machine's C library.
func Self(args ...string) (Worker, error) { return selfOn(runtime.GOOS+"/"+runtime.GOARCH, args) }

func selfOn(platform string, args []string) (Worker, error) {
	if platform != "linux/amd64" && platform != "linux/arm64" {
		return Worker{}, fmt.Errorf("this program is built for %s, and hosts are linux/amd64 or linux/arm64; "+
			"build it for them too, and list those files in Worker.Programs", platform)
	}
	path, err := os.Executable()
	if err != nil {
		return Worker{}, fmt.Errorf("cannot find this program's executable: %w", err)
	}
	return Worker{
		Name:     filepath.Base(path),
		Programs: map[string]string{platform: fmt.Sprintf("/proc/%d/exe", os.Getpid())},
		Command:  slices.Clone(args),
	}, nil
}
