package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"outrigger/sidecar/internal/testkit/faultdisk"
	"outrigger/sidecar/internal/testkit/proc"
)

// confine puts a command in a cgroup of 256 MiB when CGROUP_PARENT names a memory cgroup that it may
// make one in. Otherwise it gives the command the budget that it would choose there.
func confine(t *testing.T, command *exec.Cmd) *exec.Cmd {
	t.Helper()
	parent := os.Getenv("CGROUP_PARENT")
	if parent == "" {
		command.Args = append(command.Args, "--memory", fmt.Sprint(containerBudget))
		return command
	}
	group := must(os.MkdirTemp(parent, "outrigger"))
	t.Cleanup(func() { _ = os.Remove(group) })
	limit := filepath.Join(group, "memory.max")
	if _, err := os.Stat(limit); err != nil {
		limit = filepath.Join(group, "memory.limit_in_bytes")
	}
	if err := os.WriteFile(limit, fmt.Append(nil, 256*mebibyte), 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.Command("sh", append([]string{"-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, group}, command.Args...)...)
}

func peakResident(t *testing.T, process *proc.Process) int {
	t.Helper()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		t.Fatal("the sidecar has died")
	}
	return kibibytes << 10
}

// fillDisk lets the sidecar write no more than the start of each file, until free is called.
func (s *sidecar) fillDisk(fileBytes uint64) (free func()) {
	return faultdisk.Fill(s.t, s.process, fileBytes)
}
