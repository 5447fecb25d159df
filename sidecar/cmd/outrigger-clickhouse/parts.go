package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/go-faster/city"
)

// hashedBlockBytes is the step in which ClickHouse hashes a file.
const hashedBlockBytes = 2048

// A partServer hands the parts of replicated tables to other replicas. It speaks version 9 of ClickHouse's
// exchange of parts, without projections.
type partServer struct{ httpPort int }

func (s partServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, err := s.encodePart(r.FormValue("endpoint"), r.FormValue("part"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: "server_protocol_version", Value: "9"})
	_, _ = w.Write(reply)
}

func (s partServer) encodePart(endpoint, part string) ([]byte, error) {
	dir, partType, err := s.findPart(endpoint, part)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files proto.Buffer
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		putFile(&files, entry.Name(), content)
	}

	var reply proto.Buffer
	reply.PutUInt64(uint64(len(files.Buf)))
	reply.PutString("ttl format version: 1\n{}")
	reply.PutString(partType)
	reply.PutRaw([]byte("00000000-0000-0000-0000-000000000000")) // its UUID
	reply.PutUInt64(0)                                           // projections
	reply.PutUInt64(uint64(len(entries)))
	return append(reply.Buf, files.Buf...), nil
}

func putFile(out *proto.Buffer, name string, content []byte) {
	out.PutString(name)
	out.PutUInt64(uint64(len(content)))
	out.PutRaw(content)
	var hash city.U128
	for block := range slices.Chunk(content, hashedBlockBytes) {
		hash = city.CH128Seed(block, hash)
	}
	out.PutUInt64(hash.Low)
	out.PutUInt64(hash.High)
}

// findPart asks the server. Selecting _state includes the parts that a merge has outdated.
func (s partServer) findPart(endpoint, part string) (dir, partType string, err error) {
	const sql = `SELECT path, part_type, _state FROM system.parts WHERE name = {part:String} AND (database, table) IN
		(SELECT database, table FROM system.replicas WHERE endsWith({endpoint:String}, ':' || replica_path)) LIMIT 1`
	parameters := url.Values{"query": {sql}, "param_part": {part}, "param_endpoint": {endpoint}, "log_queries": {"0"}}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/?%s", s.httpPort, parameters.Encode()))
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	row, err := io.ReadAll(response.Body)
	fields := strings.Split(string(row), "\t")
	if err != nil || len(fields) != 3 {
		return "", "", fmt.Errorf("no part %s: %s", part, row)
	}
	return fields[0], fields[1], nil
}
