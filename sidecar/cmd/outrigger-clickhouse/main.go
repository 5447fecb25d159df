// Command outrigger-clickhouse runs a real ClickHouse server on loopback, for
// the demo, the tests and the benchmarks. The server is ClickHouse's own
// libchdb, which `make build` installs.
//
// Once the server answers, the command prints its URLs as one line of JSON:
//
//	{"tcp":"clickhouse://127.0.0.1:9000/otel","http":"http://127.0.0.1:8123/otel"}
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"outrigger/sidecar/internal/testkit/proc"
)

const (
	database     = "otel"
	startTimeout = 2 * time.Minute
)

type options struct {
	dir           string
	tcpPort       int
	httpPort      int
	innerTCPPort  int
	replicaPort   int
	configFile    string
	usersFile     string
	library       string
	direct        bool
	exitWithStdin bool
}

// ClickHouse needs the main thread's large stack.
func init() { runtime.LockOSThread() }

func main() {
	var o options
	flag.StringVar(&o.dir, "dir", "", "data directory (required); tables survive a restart on the same one")
	flag.IntVar(&o.tcpPort, "tcp-port", 0, "port of the native protocol (default: a free one)")
	flag.IntVar(&o.httpPort, "http-port", 0, "port of the HTTP interface (default: a free one)")
	flag.IntVar(&o.innerTCPPort, "inner-tcp-port", 0, "native port behind the relay, by which the server knows itself in a cluster (default: a free one)")
	flag.IntVar(&o.replicaPort, "replica-port", 0, "port at which other replicas fetch parts; without it, replicated tables are read-only")
	flag.StringVar(&o.configFile, "config", "", "XML file to merge into the server's configuration")
	flag.StringVar(&o.usersFile, "users", "", "XML file to merge into the server's users")
	flag.StringVar(&o.library, "library", "", "path of libchdb (default: the one that `make build` installed)")
	flag.BoolVar(&o.direct, "direct", false, "let the server listen on the ports itself: faster, but a connection reset aborts it")
	flag.BoolVar(&o.exitWithStdin, "exit-with-stdin", false, "exit when standard input closes, so as not to outlive the parent")
	flag.Parse()
	fail(run(o))
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "outrigger-clickhouse:", err)
	os.Exit(1)
}

// run returns only when the server has failed; a signal ends a healthy one.
func run(o options) (err error) {
	if o.dir == "" || flag.NArg() > 0 {
		return errors.New("usage: outrigger-clickhouse --dir DIR [flags]; --help lists the flags")
	}
	tcpPort, err := openPort(&o.tcpPort, o.innerTCPPort, o.direct)
	if err != nil {
		return err
	}
	httpPort, err := openPort(&o.httpPort, 0, o.direct)
	if err != nil {
		return err
	}
	configFile, err := writeConfig(o)
	if err != nil {
		return err
	}
	library, err := loadLibrary(o.library)
	if err == nil && o.replicaPort != 0 {
		err = becomeReplica(library, o.replicaPort, o.httpPort)
	}
	if err != nil {
		return err
	}
	if o.exitWithStdin {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
	}
	go func() {
		if err := announce(o); err != nil {
			fail(err)
		}
	}()
	return runClickHouse(library,
		"--path="+o.dir,
		"--config-file="+configFile,
		"--listen_host=127.0.0.1",
		fmt.Sprint("--tcp_port=", tcpPort),
		fmt.Sprint("--http_port=", httpPort),
		// HTTP comes last, so that its answer means that all is ready. The
		// library serves for as long as the final query runs, which is for ever.
		"--query", "CREATE DATABASE IF NOT EXISTS "+database+"; SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "+
			"SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null")
}

// openPort settles a port for clients, and returns the one that the server must listen on. A port of 0
// stands for a free one.
func openPort(public *int, inner int, direct bool) (own int, err error) {
	*public, err = proc.ClaimPort(*public)
	if err != nil || direct {
		return *public, err
	}
	own, err = proc.ClaimPort(inner)
	if err != nil {
		return 0, err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *public))
	if err != nil {
		return 0, err
	}
	go shield(listener, own)
	return own, nil
}

// announce waits for the server to answer and prints its URLs.
func announce(o options) error {
	origin := fmt.Sprint("http://127.0.0.1:", o.httpPort)
	client := http.Client{Timeout: startTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := client.Get(origin + "/ping")
		if err != nil {
			continue
		}
		_ = response.Body.Close()
		return json.NewEncoder(os.Stdout).Encode(map[string]string{
			"tcp":  fmt.Sprintf("clickhouse://127.0.0.1:%d/%s", o.tcpPort, database),
			"http": origin + "/" + database,
		})
	}
	return fmt.Errorf("ClickHouse did not answer within %s", startTimeout)
}
