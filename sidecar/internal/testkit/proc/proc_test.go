package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The test runs itself as the parent, and kills that outright.
func TestNothingOutlivesAKilledParent(t *testing.T) {
	if os.Getenv("PROC_TEST_PARENT") != "" {
		beParent(t)
	}
	// The parent and all that it starts inherit the pipe, so it ends when they are gone.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Args[0], "-test.run="+t.Name())
	cmd.Env = append(os.Environ(), "PROC_TEST_PARENT=1")
	cmd.ExtraFiles = []*os.File{writer}
	parent, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	writer.Close()
	if err := parent.WaitForOutput("\n"); err != nil {
		t.Fatal(err)
	}
	if spent, err := parent.CPUTime(); err != nil || spent <= 0 {
		t.Errorf("CPUTime = %v, %v", spent, err)
	}
	parent.Kill()
	if _, err := io.ReadAll(reader); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(strings.TrimSpace(parent.Output())); !os.IsNotExist(err) {
		t.Errorf("the parent's directory is still there: %v", err)
	}
}

func beParent(t *testing.T) {
	dir, _, err := TempDir()
	if err != nil {
		t.Fatal(err)
	}
	child, err := Start(exec.Command("sleep", "600"))
	if err != nil {
		t.Fatal(err)
	}
	child.Stop()
	fmt.Println(dir)
	<-child.Exited()
}
