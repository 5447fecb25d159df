package clickhouse

import (
	"fmt"
	"net"
	"testing"

	"outrigger/sidecar/internal/testkit/chtest"
)

func TestAShortDialTimeoutIsNoSignOfLife(t *testing.T) {
	t.Parallel()
	closed := fmt.Sprint("127.0.0.1:", chtest.FreePort(t))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	stalled := listener.Addr().String()
	for _, scheme := range []string{"clickhouses", "https"} {
		c, err := New(Options{URL: scheme + "://" + stalled + "," + closed + "?dial_timeout=200ms"}, NewPool())
		if err != nil {
			t.Fatal(err)
		}
		equal(t, scheme+": a stalled server is silent", c.isSilent(stalled), true)
		equal(t, scheme+": one that refuses is silent", c.isSilent(closed), false)
	}
}
