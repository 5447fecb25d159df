package chtest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"outrigger/sidecar/internal/testkit/proc"
)

// zooKeeperJar is where Debian's package libzookeeper-java puts it.
const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// A Keeper is a ZooKeeper process.
type Keeper struct {
	t       T
	port    int
	dir     string
	process *proc.Process
}

func startKeeper(t T) *Keeper {
	t.Helper()
	if _, err := os.Stat(zooKeeperJar); err != nil {
		t.Fatalf("ZooKeeper is missing: run `make need-zookeeper`")
	}
	dir, removeDir, err := proc.TempDir()
	check(t, err)
	t.Cleanup(removeDir)
	k := &Keeper{t: t, port: FreePort(t), dir: dir}
	settings := fmt.Sprintf("tickTime=500\ndataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%d\n", dir, k.port) +
		"admin.enableServer=false\nforceSync=no\npreAllocSize=1024\n"
	check(t, os.WriteFile(filepath.Join(dir, "zoo.cfg"), []byte(settings), 0o600))
	k.run()
	t.Cleanup(k.Kill)
	return k
}

func (k *Keeper) run() {
	k.t.Helper()
	process, err := proc.Start(exec.Command("java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-cp", zooKeeperJar, "org.apache.zookeeper.server.ZooKeeperServerMain", filepath.Join(k.dir, "zoo.cfg")))
	check(k.t, err)
	k.process = process
	check(k.t, process.WaitUntil(k.serves))
}

func (k *Keeper) serves() bool {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", k.port))
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("srvr"))
	status, _ := io.ReadAll(conn)
	return strings.Contains(string(status), "Mode: standalone")
}

// Kill ends the process with SIGKILL. Its data stays for Restart.
func (k *Keeper) Kill() { k.process.Kill() }

// Stop freezes the process with SIGSTOP.
func (k *Keeper) Stop() { k.process.Stop() }

// Continue undoes Stop.
func (k *Keeper) Continue() { k.process.Continue() }

// Restart kills the process if it still runs, and starts it on the same data and port.
func (k *Keeper) Restart() {
	k.t.Helper()
	k.Kill()
	k.run()
}
