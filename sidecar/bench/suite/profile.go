package suite

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
)

// The sidecar is idle for most of a round, so a profile needs this long.
const profileSeconds = 10

// startSidecar starts a sidecar. If profiles are asked for, a case's first one serves them.
func (t *trial) startSidecar(db *chtest.DB, options rig.SidecarOptions) *rig.Sidecar {
	if t.suite.Profile && t.profilingPort == 0 {
		t.profilingPort = chtest.FreePort(t)
		options.ProfilingPort = t.profilingPort
	}
	return rig.StartSidecar(t, db, options)
}

// profile keeps a contestant at work while its sidecar records a CPU profile.
func (t *trial) profile(c *contestant) {
	name := filepath.Join(".cache", regexp.MustCompile(`\W+`).ReplaceAllString(t.name, "-")+".prof")
	path, saved := t.path(name), make(chan error, 1)
	go func() {
		saved <- download(fmt.Sprintf("http://127.0.0.1:%d/debug/pprof/profile?seconds=%d", t.profilingPort, profileSeconds), path)
	}()
	for len(saved) == 0 {
		c.round()
	}
	rig.Check(t, <-saved)
	fmt.Fprintf(t.suite.Progress, "profile in %s, ", name)
}

func download(url, path string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, body, 0o644)
}
