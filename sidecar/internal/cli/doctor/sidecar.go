package doctor

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/config/limits"
)

const (
	// patience is how long a sidecar or a server has to answer.
	patience = 5 * time.Second
	// tablePatience is how long a server has for all questions about one table.
	tablePatience = 20 * time.Second
)

// checkSocket returns the state of the sidecar that answers on the socket, or nil.
func checkSocket(ctx context.Context, r *report, socket string) *protocol.Stats {
	start := advise("start the sidecar, or name the socket of a running one with --socket or OUTRIGGER_SOCKET.", "outrigger serve")
	info, err := os.Stat(socket)
	if err == nil {
		err = unix.Access(socket, unix.W_OK)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.fail(start, "There is no socket at %s.", socket)
		return nil
	case info != nil && info.Mode().Type() != fs.ModeSocket:
		r.fail(advise("remove it, or choose another --socket."), "%s is not a socket.", socket)
		return nil
	case err != nil:
		r.fail(advise("give the host's user the sidecar's group, and access to the directory; in Kubernetes, set the pod's fsGroup."),
			"User %d may not use the socket %s: %v.", os.Getuid(), socket, err)
		return nil
	}
	client := outrigger.New(outrigger.Options{Socket: socket, Timeout: patience})
	defer client.Close(ctx)
	stats, err := client.Stats(ctx)
	if err != nil {
		r.fail(start, "No sidecar answers (%v).", err)
		return nil
	}
	r.pass("Outrigger %s answers on %s, and has run for %s.", stats.Release, socket, rounded(stats.UptimeMs))
	return stats
}

func checkStateDir(r *report, cfg config.Config, running bool) {
	elsewhere := advise("point --state-dir at a writable disk with room, or lower --max-spool-bytes.")
	// The sidecar creates the directory, so the nearest one that exists stands for it.
	existing := cfg.StateDir
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	}
	// A running sidecar has shown that it may write, and can be another user.
	if err == nil && !running {
		err = unix.Access(existing, unix.W_OK)
	}
	var disk unix.Statfs_t
	if err == nil {
		err = unix.Statfs(existing, &disk)
	}
	switch free := float64(disk.Bavail) * float64(disk.Bsize); {
	case err != nil:
		r.fail(advise("point --state-dir at a directory that the sidecar's user may write to."),
			"The state directory %s cannot be used: %v.", cfg.StateDir, err)
	case free == 0:
		r.fail(elsewhere, "The disk of the state directory %s is full, so inserts are refused.", cfg.StateDir)
	case free < float64(cfg.MaxSpoolBytes):
		r.warn(elsewhere, "The state directory %s has %s free, and the queue and batches may take %s.", cfg.StateDir, size(free), size(cfg.MaxSpoolBytes))
	default:
		r.pass("The state directory %s has %s free.", cfg.StateDir, size(free))
	}
}

func checkLimits(r *report, cfg config.Config, running *protocol.Stats) {
	sizing := limits.Choose(cfg.Threads, cfg.MemoryBytes)
	if running != nil && (running.Threads != sizing.Threads || running.MemoryBudgetBytes != int64(sizing.MemoryBytes)) {
		sizing.Threads = running.Threads
		sizing.MemoryBytes = int(running.MemoryBudgetBytes)
		// The limit that was found is ours, and the sidecar may run under another.
		sizing.AboveLimit = false
		sizing.Reason = "as the running sidecar has them"
	}
	switch {
	case sizing.Threads == 0:
		r.warn(advise("unset OUTRIGGER_THREADS, or set it above 0."), "The sidecar is switched off, so new work stays in the hosts.")
	case sizing.DecodeInline:
		r.warn(advise("give the pod or machine a second CPU."), "There is one CPU, so decode stays in the host.")
	default:
		r.pass("Threads: %d. Memory: %s (%s).", sizing.Threads, size(sizing.MemoryBytes), sizing.Reason)
	}
	if sizing.AboveLimit {
		r.fail(advise("lower or unset --memory, or raise the container's limit."),
			"The memory budget of %s is above the container's limit, so the sidecar can be killed under load.", size(sizing.MemoryBytes))
	}
	if running != nil && running.Errors[string(protocol.Busy)] > 0 {
		r.warn(advise("if ClickHouse was not down or slow, raise --memory; `outrigger top` shows the load."),
			"Calls refused as busy since the start: %d.", running.Errors[string(protocol.Busy)])
	}
	stray := config.StrayVariables()
	for _, name := range slices.Sorted(maps.Keys(stray)) {
		r.warn(advise("unset it, or write "+stray[name]+"."), "Nothing reads the variable %s.", name)
	}
}
