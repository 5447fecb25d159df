package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/ebitengine/purego"
)

// loadLibrary loads libchdb from a path or, without one, from where it was installed.
func loadLibrary(path string) (library uintptr, err error) {
	if path == "" {
		path, err = installedLibrary()
		if err != nil {
			return 0, err
		}
	}
	library, err = purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return 0, fmt.Errorf("load ClickHouse: %w", err)
	}
	return library, nil
}

// runClickHouse runs the command line of clickhouse-local inside this process,
// and returns the reason why it ended.
func runClickHouse(library uintptr, args ...string) error {
	var query func(argc int32, argv **byte) uintptr
	var resultError func(result uintptr) string
	purego.RegisterLibFunc(&query, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, library, "chdb_result_error")

	var pinner runtime.Pinner
	defer pinner.Unpin()
	var argv []*byte
	for _, arg := range append([]string{"clickhouse"}, args...) {
		text := append([]byte(arg), 0)
		pinner.Pin(&text[0])
		argv = append(argv, &text[0])
	}
	argv = append(argv, nil)
	return fmt.Errorf("ClickHouse stopped: %s", resultError(query(int32(len(argv)-1), &argv[0])))
}

// installedLibrary finds the one platform package that the Makefile installs
// in .cache/, beside the bin/ that holds this command.
func installedLibrary() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	packages := filepath.Join(filepath.Dir(self), "..", ".cache", "chdb", "node_modules", "@chdb")
	if entries, _ := os.ReadDir(packages); len(entries) > 0 {
		return filepath.Join(packages, entries[0].Name(), "libchdb.so"), nil
	}
	return "", errors.New("libchdb is not installed: run `make build`, or pass --library")
}
