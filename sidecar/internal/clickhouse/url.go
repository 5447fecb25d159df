package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"
)

// An endpoint is a parsed URL.
type endpoint struct {
	http, secure, skipVerify bool
	addresses                []string
	// serverName is what the server's certificate must name, if not the address's host.
	serverName string
	// dialTimeout is 0 for the default.
	dialTimeout           time.Duration
	user, password, token string
	// database is empty for the user's default.
	database string
	// settings go with every insert, beneath the batch's own.
	settings map[string]string

	// path is where a proxy serves ClickHouse's HTTP interface. It is empty, or begins with a slash.
	path string
	// proxy is nil if the environment decides.
	proxy   *url.URL
	headers http.Header
}

const (
	urlForms         = "clickhouse://host:9000/db or http(s)://host:8123/db" // no credentials, which the command would redact
	secureNativePort = "9440"
)

// CheckURL reports what is wrong with a ClickHouse URL. The error quotes no part of it that could be
// a password.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

// parseURL has clickhouse-go say what a URL means. First it rewrites what that library does not take:
// a password as it was pasted, the options of @clickhouse/client, and the short forms of our manual.
func parseURL(text string) (endpoint, error) {
	typed, err := splitURL(text)
	if err != nil {
		return endpoint{}, err
	}
	options, err := sortOptions(typed.options)
	if err != nil {
		return endpoint{}, err
	}
	dsn, err := driverForm(typed, options.driver)
	if err != nil {
		return endpoint{}, err
	}
	meant, err := driver.ParseDSN(dsn)
	if err != nil {
		return endpoint{}, options.explain(err)
	}

	e := endpoint{
		http: meant.Protocol == driver.HTTP, secure: meant.TLS != nil, dialTimeout: max(meant.DialTimeout, 0),
		user: meant.Auth.Username, password: meant.Auth.Password, token: options.token, database: meant.Auth.Database,
	}
	if e.token != "" {
		// A stored URL without a user would pass for one that needs no login.
		e.user = e.userName()
	}
	if e.secure {
		e.skipVerify = meant.TLS.InsecureSkipVerify
		e.serverName = meant.TLS.ServerName
	}
	if e.http {
		e.path = meant.HttpUrlPath
		e.proxy = meant.HTTPProxyURL
		e.headers = options.headers
	}
	if err := e.setAddresses(meant.Addr); err != nil {
		return endpoint{}, err
	}
	e.settings, err = options.settings(meant.Settings)
	if err != nil {
		return endpoint{}, err
	}
	return e, e.checkProxy()
}

// driverForm writes a URL that means to clickhouse-go what the typed one means to us.
func driverForm(typed typedURL, options url.Values) (string, error) {
	scheme, err := settleTLS(typed, options)
	if err != nil {
		return "", err
	}
	database := unescape(typed.path)
	switch {
	case strings.HasPrefix(scheme, "http") && typed.path != "" && options.Get("database") != "" && !options.Has("http_path"):
		options.Set("http_path", "/"+database+"/")
		database = ""
	case strings.ContainsAny(typed.path, "/#"):
		return "", errors.New("the ClickHouse URL's path must be one database name; for a proxy's path, add ?http_path=/path")
	}
	if options.Get("database") == "" {
		options.Del("database")
	}
	// In the option, hosts need no escapes, and may be IPv6 addresses in any number.
	options.Set("alt_hosts", strings.Join(append(typed.hosts[1:], options.Get("alt_hosts")), ","))
	dsn := url.URL{
		Scheme: scheme, User: url.UserPassword(typed.user, typed.password), Host: typed.hosts[0],
		Path: "/" + database, RawQuery: options.Encode(),
	}
	return dsn.String(), nil
}

// settleTLS makes the scheme and the option secure agree, as clickhouse-go wants both. It returns the scheme.
func settleTLS(typed typedURL, options url.Values) (string, error) {
	overHTTP := strings.HasPrefix(typed.scheme, "http")
	byScheme := typed.scheme == "https" || typed.scheme == "clickhouses"
	// As clickhouse-client does, take the secure port to mean TLS.
	secure := byScheme || !overHTTP && endsInSecurePort(typed.hosts)
	if options.Has("secure") {
		secure = options.Get("secure") == "true"
	}
	if byScheme && !secure {
		return "", errors.New("the ClickHouse URL's scheme asks for TLS, but it has secure=false")
	}
	options.Set("secure", fmt.Sprint(secure))
	return (&endpoint{http: overHTTP, secure: secure}).scheme(), nil
}

func endsInSecurePort(hosts []string) bool {
	return strings.HasSuffix(hosts[len(hosts)-1], ":"+secureNativePort)
}

func (e *endpoint) setAddresses(hosts []string) error {
	defaultPort := map[string]string{"clickhouse": "9000", "http": "80", "https": "443"}[e.scheme()]
	if e.secure && !e.http {
		defaultPort = secureNativePort
	}
	for _, text := range hosts {
		host, port, err := splitHost(text)
		if err != nil {
			return err
		}
		if address := net.JoinHostPort(host, cmp.Or(port, defaultPort)); !slices.Contains(e.addresses, address) {
			e.addresses = append(e.addresses, address)
		}
	}
	return nil
}

func (e *endpoint) checkProxy() error {
	if e.proxy == nil || e.proxy.Host != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, e.proxy.Scheme) {
		return nil
	}
	return errors.New("the ClickHouse URL's option http_proxy must have the form http://host:port")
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

func (e *endpoint) userName() string { return cmp.Or(e.user, defaultUser) }
