package statefile

import (
	"strings"
	"testing"
)

func TestASecondSidecarIsLockedOut(t *testing.T) {
	dir := t.TempDir()
	lock, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := Lock(dir); err == nil || !strings.Contains(err.Error(), "another sidecar") {
		t.Fatal(err)
	}
}
