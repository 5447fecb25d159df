package limits

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupLimits are the tightest limits of the process's groups and their ancestors. 0 is no limit.
type cgroupLimits struct {
	quotaCPUs   float64
	memoryBytes float64
}

// readCgroups reads cgroup v2 and v1 alike. A file that is missing or makes no sense sets no limit.
func readCgroups(root fs.FS) cgroupLimits {
	read := func(dir, name string) string {
		content, _ := fs.ReadFile(root, path.Join(".", dir, name))
		return strings.TrimSpace(string(content))
	}
	groups, mounts := read("proc/self", "cgroup"), read("proc/self", "mountinfo")
	var limits cgroupLimits
	for _, dir := range groupDirs(groups, mounts, "") {
		quota, period, _ := strings.Cut(read(dir, "cpu.max"), " ")
		limits.tightenCPU(quota, period)
		limits.tightenMemory(read(dir, "memory.max"))
	}
	for _, dir := range groupDirs(groups, mounts, "cpu") {
		limits.tightenCPU(read(dir, "cpu.cfs_quota_us"), read(dir, "cpu.cfs_period_us"))
	}
	for _, dir := range groupDirs(groups, mounts, "memory") {
		limits.tightenMemory(read(dir, "memory.limit_in_bytes"))
	}
	return limits
}

func (l *cgroupLimits) tightenCPU(quota, period string) {
	if micros := positive(period); micros > 0 {
		tighten(&l.quotaCPUs, positive(quota)/micros)
	}
}

func (l *cgroupLimits) tightenMemory(text string) {
	// No process runs in less than the first bound, and v1 writes "no limit" as a number past the second.
	if size := positive(text); size >= 1<<20 && size < 1<<60 {
		tighten(&l.memoryBytes, size)
	}
}

func tighten(limit *float64, value float64) {
	if value > 0 && (*limit == 0 || value < *limit) {
		*limit = value
	}
}

// positive returns 0 for "max", -1 and anything else that is not a whole number.
func positive(text string) float64 {
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return float64(number)
}

// groupDirs returns the directories of the process's group and its visible ancestors, for a v1
// controller or, if that is empty, for v2.
func groupDirs(groups, mounts, controller string) []string {
	var group string
	for line := range strings.Lines(groups) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && listed(fields[1], controller) {
			group = fields[2]
		}
	}
	if group == "" {
		return nil
	}
	var dirs []string
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		if v2 := controller == ""; v2 && system[0] == "cgroup2" || !v2 && system[0] == "cgroup" && listed(system[2], controller) {
			dirs = append(dirs, ancestry(group, mount[3], mount[4])...)
		}
	}
	return dirs
}

// ancestry walks from a group up to the mount point. A container's mount shows a subtree of the
// hierarchy, which begins at mountRoot.
func ancestry(group, mountRoot, mountPoint string) []string {
	below, inside := strings.CutPrefix(group+"/", strings.TrimSuffix(mountRoot, "/")+"/")
	if !inside {
		return nil
	}
	dirs := []string{mountPoint}
	for dir := path.Clean("/" + below); dir != "/"; dir = path.Dir(dir) {
		dirs = append(dirs, mountPoint+dir)
	}
	return dirs
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }
