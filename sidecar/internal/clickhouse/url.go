package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An endpoint is a parsed URL.
type endpoint struct {
	http, secure, skipVerify bool
	addresses                []string
	user, password           string
	// database is empty for the user's default.
	database string
	// path is where a proxy serves ClickHouse's HTTP interface, without a leading or trailing slash.
	path string
}

const (
	urlForms         = "clickhouse://host:9000/db or http(s)://host:8123/db" // no credentials, which the command would redact
	urlOptions       = "secure, skip_verify, database, user, username, password"
	secureNativePort = "9440"
)

// CheckURL reports what is wrong with a ClickHouse URL. The error quotes no part of it that could be
// a password.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

// parseURL does not use url.Parse, which takes neither a list of hosts nor a password pasted as it
// is, and quotes its input in errors.
func parseURL(text string) (endpoint, error) {
	var e endpoint
	scheme, rest, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)), "://")
	switch strings.ToLower(scheme) {
	case "clickhouse", "tcp":
	case "clickhouses":
		e.secure = true
	case "http":
		e.http = true
	case "https":
		e.http, e.secure = true, true
	default:
		return e, errors.New("the ClickHouse URL must have the form " + urlForms)
	}
	if at := strings.LastIndex(rest[:optionsStart(rest)], "@"); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		e.user = unescape(user)
		e.password = unescape(password)
		rest = rest[at+1:]
	}
	rest, options, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	path = strings.Trim(path, "/")

	// Hosts come first: without its host, a URL has the tail of its password among the options.
	for host := range strings.SplitSeq(hosts, ",") {
		if _, _, err := splitHost(host); err != nil {
			return e, err
		}
	}
	if err := e.setOptions(options); err != nil {
		return e, err
	}
	switch {
	case e.http && e.database != "":
		e.path = path
	case strings.ContainsAny(path, "/#"):
		return e, errors.New("the ClickHouse URL's path must be one database name; for a proxy's path, write https://host/path?database=db")
	case e.database != "" && path != "" && e.database != unescape(path):
		return e, errors.New("the ClickHouse URL names two databases, in its path and in ?database=")
	default:
		e.database = cmp.Or(e.database, unescape(path))
	}
	e.setAddresses(hosts, strings.Contains(options, "secure"))
	return e, nil
}

// optionsStart finds the question mark that begins the options, as opposed to one in a password.
func optionsStart(text string) int {
	first := len(text)
	for name := range strings.SplitSeq(urlOptions, ", ") {
		for _, lead := range []string{"?", "&"} {
			if at := strings.Index(text, lead+name+"="); at >= 0 {
				if mark := strings.LastIndex(text[:at+1], "?"); mark >= 0 {
					first = min(first, mark)
				}
			}
		}
	}
	return first
}

// unescape takes text that is not valid percent-encoding to be meant literally.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (e *endpoint) setOptions(options string) error {
	afterPassword := false
	for option := range strings.SplitSeq(options, "&") {
		name, value, hasValue := strings.Cut(option, "=")
		value = unescape(value)
		switch name {
		case "":
		case "database":
			e.database = value
		case "user", "username":
			e.user = value
		case "password":
			e.password = value
			afterPassword = true
		case "secure", "skip_verify":
			on, err := strconv.ParseBool(value)
			if !hasValue {
				on = true
			} else if err != nil {
				return fmt.Errorf("the ClickHouse URL's option %s must be true or false", name)
			}
			switch {
			case name == "skip_verify":
				e.skipVerify = on
			case e.secure && !on:
				return errors.New("the ClickHouse URL's scheme asks for TLS, but it has secure=false")
			default:
				e.secure = on
			}
		default:
			if afterPassword {
				return errors.New("the ClickHouse URL has an unknown option after its password (write & in a password as %26); the options are " + urlOptions)
			}
			return fmt.Errorf("the ClickHouse URL has the unknown option %q; the options are %s", name, urlOptions)
		}
	}
	return nil
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func splitHost(text string) (host, port string, err error) {
	text = strings.TrimSpace(text)
	host, port, err = net.SplitHostPort(text)
	if err != nil {
		host = text
		if strings.HasPrefix(text, "[") {
			host = strings.TrimSuffix(text[1:], "]")
		}
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return "", "", errors.New("the ClickHouse URL has no valid host; its form is " + urlForms)
	}
	if number, err := strconv.ParseUint(port, 10, 16); port != "" && (err != nil || number == 0) {
		return "", "", errors.New("the ClickHouse URL has a port that is no number from 1 to 65535; its form is " + urlForms)
	}
	return strings.ToLower(host), port, nil
}

func (e *endpoint) setAddresses(hosts string, secureStated bool) {
	// As clickhouse-client does, take the secure port to mean TLS.
	if !e.http && !secureStated && strings.HasSuffix(hosts, ":"+secureNativePort) {
		e.secure = true
	}
	defaultPort := map[string]string{"clickhouse": "9000", "http": "80", "https": "443"}[e.scheme()]
	if e.secure && !e.http {
		defaultPort = secureNativePort
	}
	for text := range strings.SplitSeq(hosts, ",") {
		host, port, _ := splitHost(text)
		if address := net.JoinHostPort(host, cmp.Or(port, defaultPort)); !slices.Contains(e.addresses, address) {
			e.addresses = append(e.addresses, address)
		}
	}
}

func (e *endpoint) scheme() string {
	switch {
	case !e.http:
		return "clickhouse"
	case e.secure:
		return "https"
	}
	return "http"
}

// spell writes the endpoint in one way, however it was typed.
func (e *endpoint) spell(withPassword bool) string {
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	hosts := strings.Join(e.addresses, ",")
	text := e.scheme() + "://"
	if withPassword && e.password != "" {
		text += escape(e.user) + ":" + escape(e.password) + "@"
	} else if e.user != "" {
		text += escape(e.user) + "@"
	}
	text += hosts
	var options []string
	if e.path != "" {
		text += "/" + e.path
		options = append(options, "database="+escape(e.database))
	} else if e.database != "" {
		text += "/" + escape(e.database)
	}
	if !e.http && (e.secure || strings.HasSuffix(hosts, ":"+secureNativePort)) {
		options = append(options, "secure="+strconv.FormatBool(e.secure))
	}
	if e.skipVerify {
		options = append(options, "skip_verify=true")
	}
	if len(options) > 0 {
		text += "?" + strings.Join(options, "&")
	}
	return text
}
