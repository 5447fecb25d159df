package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"outrigger/sidecar/internal/testkit/proc"
)

// confine gives a command the budget that it would choose in a container of 256 MiB.
func confine(_ *testing.T, command *exec.Cmd) *exec.Cmd {
	command.Args = append(command.Args, "--memory", fmt.Sprint(containerBudget))
	return command
}

// peakResident is the present size, as macOS tells no peak of a running process.
func peakResident(_ *testing.T, process *proc.Process) int { return int(must(process.ResidentBytes())) }

// fillDisk restarts the sidecar, as macOS cannot change the limits of a running process.
func (s *sidecar) fillDisk(fileBytes uint64) (free func()) {
	s.process.Kill()
	s.startWithFilesOf(fileBytes)
	return s.restart
}
