// Command outrigger is the sidecar, and the tools that go with it.
package main

import (
	"os"

	"outrigger/sidecar/internal/cli"
)

func main() { os.Exit(cli.Run()) }
