package faultproxy

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Cluster stands in for ON CLUSTER, which the embedded server cannot run. It has an HTTP proxy to each
// server, which runs such a statement on all of them without the clause.
type Cluster struct {
	// Addrs are the proxies' own.
	Addrs   []string
	servers []string

	mu         sync.Mutex
	statements []string
}

var onCluster = regexp.MustCompile("( UUID '[-0-9a-f]+')? ON CLUSTER `[^`]+`")

// StartCluster runs a proxy to the HTTP interface at each host:port.
func StartCluster(t T, servers ...string) *Cluster {
	t.Helper()
	c := &Cluster{}
	for _, address := range servers {
		direct, shielded := reverseProxy(t, address, func(parameters url.Values) url.Values { return parameters })
		c.servers = append(c.servers, shielded.Addr())
		c.Addrs = append(c.Addrs, serveHTTP(t, shielded, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, direct) })))
	}
	return c
}

// Statements returns those that had ON CLUSTER, as they came.
func (c *Cluster) Statements() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.statements)
}

func (c *Cluster) serve(w http.ResponseWriter, r *http.Request, direct http.Handler) {
	if r.URL.Query().Has("query") {
		direct.ServeHTTP(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	sql := string(body)
	if !strings.HasPrefix(sql, "CREATE ") || !onCluster.MatchString(sql) {
		direct.ServeHTTP(w, r)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.statements = append(c.statements, sql)
	local := withoutCluster(sql)
	for _, server := range c.servers {
		if !runOn(server, local, w) {
			return
		}
	}
	w.Header().Set("X-ClickHouse-Summary", "{}")
}

// withoutCluster gives a table a UUID unless it has one, as the server that queues a statement does.
func withoutCluster(sql string) string {
	clause := onCluster.FindStringSubmatch(sql)
	uuid := clause[1]
	if uuid == "" && strings.HasPrefix(sql, "CREATE TABLE") {
		id := make([]byte, 16)
		_, _ = rand.Read(id)
		uuid = fmt.Sprintf(" UUID '%x-%x-%x-%x-%x'", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	return strings.Replace(sql, clause[0], uuid, 1)
}

// runOn runs a statement outside any database, as a cluster's queue does. A failure becomes the reply.
func runOn(server, sql string, w http.ResponseWriter) bool {
	response, err := (&http.Client{Transport: unpooled}).Post("http://"+server, "text/plain", strings.NewReader(sql))
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return false
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return true
	}
	const code = "X-ClickHouse-Exception-Code"
	w.Header().Set(code, response.Header.Get(code))
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
	return false
}
