// Command write puts generated payloads in a folder, for tests in other
// languages. Each is written as SIGNAL-KIND-SEED.pb and .json, and printed on a
// line with its number of items.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"outrigger/sidecar/internal/testkit/otlpgen"
)

func main() {
	dir := flag.String("dir", ".", "the folder to write to")
	signals := flag.String("signals", strings.Join(otlpgen.Signals, ","), "the signals, with commas between")
	kind := flag.String("kind", "arbitrary", fmt.Sprint("arbitrary, wild, or a variant of realistic data: ", otlpgen.Variants))
	seeds := flag.Uint64("seeds", 1, "payloads per signal")
	items := flag.Int("items", 500, "items per realistic payload")
	flag.Parse()

	generate := map[string]func(string, uint64) proto.Message{"arbitrary": otlpgen.Arbitrary, "wild": otlpgen.Wild}[*kind]
	if variant := otlpgen.Variant(*kind); slices.Contains(otlpgen.Variants, variant) {
		generate = func(signal string, seed uint64) proto.Message {
			return otlpgen.Realistic(signal, *items, variant, seed)
		}
	}
	if generate == nil {
		log.Fatalf("unknown kind %q", *kind)
	}
	if err := os.MkdirAll(*dir, 0o750); err != nil {
		log.Fatal(err)
	}
	for signal := range strings.SplitSeq(*signals, ",") {
		for seed := range *seeds {
			request := generate(signal, seed)
			for extension, body := range map[string][]byte{"pb": otlpgen.Protobuf(request), "json": otlpgen.JSON(request)} {
				path := filepath.Join(*dir, fmt.Sprintf("%s-%s-%d.%s", signal, *kind, seed, extension))
				if err := os.WriteFile(path, body, 0o600); err != nil {
					log.Fatal(err)
				}
				fmt.Printf("%s\t%d\n", path, otlpgen.Items(request))
			}
		}
	}
}
