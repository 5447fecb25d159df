package otlpgen

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// A File is one uncompressed export request.
type File struct {
	Name   string // the path below the corpus, such as "astronomy/traces-01.pb"
	Signal string
	Format string // "protobuf" or "json"
	Body   []byte
	// Irregular marks a file in the folder irregular/, which the Collector refuses.
	Irregular bool
}

// Corpus reads the files named SIGNAL-*.pb and SIGNAL-*.json under the folder
// that OTLP_CORPUS names. Without that variable there are none. It panics when
// the folder is unreadable or holds no such file, so that a typo cannot pass.
func Corpus() []File {
	dir := os.Getenv("OTLP_CORPUS")
	if dir == "" {
		return nil
	}
	var files []File
	corpus := os.DirFS(dir)
	err := fs.WalkDir(corpus, ".", func(name string, _ fs.DirEntry, err error) error {
		signal, _, _ := strings.Cut(path.Base(name), "-")
		format := map[string]string{".pb": "protobuf", ".json": "json"}[path.Ext(name)]
		if err != nil || format == "" || !slices.Contains(Signals, signal) {
			return err
		}
		body, err := fs.ReadFile(corpus, name)
		files = append(files, File{name, signal, format, body, strings.HasPrefix(name, "irregular/")})
		return err
	})
	if err != nil || len(files) == 0 {
		panic(fmt.Sprintf("OTLP_CORPUS=%s: read %d payloads; error: %v", dir, len(files), err))
	}
	return files
}
