package chtest

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// Options shape a server. The zero value is a plain server in UTC.
type Options struct {
	// Direct leaves out the relay, so that CPUTime is ClickHouse's alone. The server then aborts if a
	// client resets a connection, as one does that is killed or hangs up before a reply.
	Direct bool
	// Users exist beside `default`, who has no password and may do everything.
	Users []User
	// Clusters gives each cluster's shards, as native ports on loopback.
	Clusters map[string][]int
	// ClustersXML is further content for <remote_servers>.
	ClustersXML string
	// TCPPort fixes the native port, so that Clusters can name this server too.
	TCPPort int
	// TimeZone is the server's, such as "Asia/Kolkata".
	TimeZone string
	// MergeTree overrides server-wide table settings, such as min_bytes_for_wide_part.
	MergeTree map[string]string
	// Profile overrides the query settings of every user, such as insert_quorum.
	Profile map[string]string
	// Config is further XML for the inside of <clickhouse>.
	Config string

	// replicaPort is where other replicas fetch the server's parts.
	replicaPort int
}

// A User is an account with limited rights.
type User struct {
	Name     string
	Password string
	// Grants are statements such as "GRANT INSERT ON otel.*".
	Grants []string
	// Profile is XML for the inside of the user's own profile: settings, and their <constraints>.
	Profile string
}

func (o Options) timeZone() string { return cmp.Or(o.TimeZone, "UTC") }

func (o Options) namesItself() bool {
	for _, ports := range o.Clusters {
		if slices.Contains(ports, o.TCPPort) {
			return true
		}
	}
	return false
}

func (o Options) configXML(innerPort int) string {
	var clusters, mergeTree strings.Builder
	for name, ports := range o.Clusters {
		var shards strings.Builder
		for _, port := range ports {
			// A server knows itself in a cluster by the port that it listens on.
			if port == o.TCPPort {
				port = innerPort
			}
			fmt.Fprintf(&shards, "<shard><replica><host>127.0.0.1</host><port>%d</port></replica></shard>", port)
		}
		clusters.WriteString(element(name, shards.String()))
	}
	for name, value := range o.MergeTree {
		mergeTree.WriteString(element(name, html.EscapeString(value)))
	}
	return element("clickhouse", element("remote_servers", clusters.String(), o.ClustersXML), element("merge_tree", mergeTree.String()), o.Config)
}

func (o Options) usersXML() string {
	var users, profiles strings.Builder
	for _, user := range o.Users {
		profiles.WriteString(element(user.Name, "<profile>default</profile>", user.Profile))
		var grants strings.Builder
		for _, grant := range user.Grants {
			grants.WriteString(element("query", html.EscapeString(grant)))
		}
		users.WriteString(element(user.Name,
			element("password", html.EscapeString(user.Password)),
			"<networks><ip>127.0.0.1</ip></networks><quota>default</quota>", element("profile", user.Name),
			element("grants", grants.String())))
	}
	var profile strings.Builder
	for name, value := range o.Profile {
		profile.WriteString(element(name, html.EscapeString(value)))
	}
	return element("clickhouse", element("profiles", element("default", profile.String()), profiles.String()), element("users", users.String()))
}

func element(name string, children ...string) string {
	return "<" + name + ">" + strings.Join(children, "") + "</" + name + ">"
}

// Writer is a user who may only insert. Its password needs every kind of escape.
var Writer = User{Name: "writer", Password: "p@ss:w/rd?#%", Grants: []string{"GRANT INSERT ON otel.*"}}
