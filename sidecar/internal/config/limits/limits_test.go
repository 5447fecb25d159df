package limits

import (
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	v2Mount = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	// A container without a cgroup namespace sees its own group at the mount point.
	v1Mounts = "31 24 0:27 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n" +
		"32 24 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n" +
		"33 24 0:29 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n" +
		"34 24 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
	v1Groups = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/\n"
)

func TestCgroups(t *testing.T) {
	check := func(name, groups, mounts string, files map[string]string, want cgroupLimits) {
		t.Helper()
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}, "proc/self/mountinfo": {Data: []byte(mounts)}}
		for path, content := range files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		if got := readCgroups(root); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	check("v2", "0::/\n", v2Mount, map[string]string{"cpu.max": "200000 100000", "memory.max": "536870912"}, cgroupLimits{2, 512 << 20})
	check("v2 without limits", "0::/\n", v2Mount, map[string]string{"cpu.max": "max 100000", "memory.max": "max"}, cgroupLimits{})
	check("v2 nested", "0::/pods/a/b\n", v2Mount, map[string]string{
		"pods/cpu.max": "800000 100000", "pods/a/cpu.max": "25000 50000", "pods/a/b/cpu.max": "max 100000", "pods/c/cpu.max": "1000 100000",
		"pods/memory.max": "268435456", "pods/a/b/memory.max": "1073741824",
	}, cgroupLimits{0.5, 256 << 20})
	check("v1", v1Groups, v1Mounts, map[string]string{
		"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "268435456",
	}, cgroupLimits{2, 256 << 20})
	check("v1 without limits", v1Groups, v1Mounts, map[string]string{
		"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "9223372036854771712",
	}, cgroupLimits{})
	check("v1 nested", "4:cpu,cpuacct:/docker/abc/inner\n", v1Mounts, map[string]string{
		"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
		"cpu,cpuacct/inner/cpu.cfs_quota_us": "150000", "cpu,cpuacct/inner/cpu.cfs_period_us": "100000",
	}, cgroupLimits{1.5, 0})
	check("another container's mount", "4:cpu,cpuacct:/docker/abcdef\n", v1Mounts, map[string]string{
		"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
	}, cgroupLimits{})
	for _, garbage := range []string{"", "0", "0 0", "100000 0", "-5 -5", "NaN NaN", "Inf 1", "1 2 3", "\x00\xff", "::\n - \n0::", strings.Repeat("9", 40)} {
		check("garbage in limits: "+garbage, "0::/\n", v2Mount, map[string]string{"cpu.max": garbage, "memory.max": garbage}, cgroupLimits{})
		check("garbage in /proc: "+garbage, garbage, garbage, nil, cgroupLimits{})
	}
	if got := readCgroups(fstest.MapFS{}); got != (cgroupLimits{}) {
		t.Errorf("a system without cgroups: got %+v", got)
	}
}

func TestThreads(t *testing.T) {
	for _, c := range []struct {
		cpus     int
		quota    float64
		explicit *int
		threads  int
		inline   bool
	}{
		{128, 2, nil, 2, false}, {128, 0.1, nil, 1, false}, {128, 1.5, nil, 2, false}, {128, 16, nil, 16, false}, {2, 8, nil, 2, false},
		{128, 0, nil, 4, false}, {4, 0, nil, 3, false}, {2, 0, nil, 1, false}, {1, 0, nil, 1, true},
		{1, 0, new(1), 1, false}, {128, 2, new(9), 9, false}, {128, 2, new(0), 0, false},
	} {
		got := machine{cpus: c.cpus, cgroup: cgroupLimits{quotaCPUs: c.quota}}.choose(c.explicit, 0)
		if got.Threads != c.threads || got.DecodeInline != c.inline {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestMemory(t *testing.T) {
	for _, c := range []struct {
		limit          float64
		explicit, want int
		reason         string
	}{
		{1 << 30, 0, 768 << 20, "three quarters of the container's limit of 1.0 GiB"},
		{0, 0, 256 << 20, "no limit"},
		{1 << 40, 0, 256 << 20, "no limit"},
		{1 << 30, 100 << 20, 100 << 20, "as set"},
		{1 << 30, 2 << 30, 2 << 30, "above the container's limit"},
	} {
		got := machine{cpus: 2, physicalBytes: 16 << 30, cgroup: cgroupLimits{memoryBytes: c.limit}}.choose(nil, c.explicit)
		if got.MemoryBytes != c.want || !strings.Contains(got.Reason, c.reason) || got.AboveLimit != (c.explicit > 1<<30) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestThisMachine(t *testing.T) {
	if got := Choose(nil, 0); got.Threads < 1 || got.Threads > runtime.NumCPU() || got.MemoryBytes < 1<<20 {
		t.Errorf("got %+v", got)
	}
}
