package clickhouse

import (
	"slices"
	"strings"
)

// Options say how to reach a server. They are comparable.
type Options struct {
	// URL may hold a password, and several addresses with commas between them. It is empty when
	// there is no server.
	URL string
	// PasswordFile and TokenFile are read anew as they are needed, so that a secret can be rotated.
	PasswordFile string
	TokenFile    string
	CAFile       string
	CertFile     string
	KeyFile      string
	// StreamedInserts is false when HTTP bodies need a Content-Length.
	StreamedInserts bool
}

// Reaching returns options for a batch that an earlier run froze for a Client.Destination. They have
// o's login, scheme and files, the destination's database and settings, and the addresses that both list. So a
// password or token goes only to an address that its own settings list.
//
// It reports false if the users differ or no address is shared. Two paths of one proxy count as
// different addresses.
func (o Options) Reaching(destination string) (Options, bool) {
	own, err := parseURL(o.URL)
	if err != nil {
		return Options{}, false
	}
	wanted, err := parseURL(destination)
	if err != nil {
		return Options{}, false
	}
	own.database = wanted.database
	own.settings = wanted.settings
	own.addresses = slices.DeleteFunc(wanted.addresses, func(address string) bool {
		return !slices.Contains(own.addresses, address)
	})
	if len(own.addresses) == 0 || strings.Trim(own.path, "/") != strings.Trim(wanted.path, "/") || own.userName() != wanted.userName() {
		return Options{}, false
	}
	o.URL = own.spell(true)
	return o, true
}
