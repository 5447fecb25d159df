package clickhouse

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	driver "github.com/ClickHouse/clickhouse-go/v2"
)

// urlOptions are a URL's options, sorted by who reads them.
type urlOptions struct {
	// driver has those for clickhouse-go, which takes any that it does not know for a setting.
	driver url.Values
	// The others are those of @clickhouse/client.
	prefixedSettings map[string]string
	headers          http.Header
	token            string
	// afterPassword has the names that could be the rest of a password with an & in it.
	afterPassword []string
}

const headerPrefix = "http_header_"

var (
	settingPrefix = regexp.MustCompile(`^(clickhouse_setting_|ch_)`)
	// renamed gives clickhouse-go's names of options.
	renamed = map[string]string{"user": "username", "pathname": "http_path"}
	// nodeTuning adjusts the connections and logs of @clickhouse/client, and has no effect on ours.
	nodeTuning = []string{
		"application", "session_id", "request_timeout", "max_open_connections", "compression_request", "compression_response",
		"log_level", "keep_alive_enabled", "keep_alive_idle_socket_ttl",
	}
	// oneWordSettings are those of ClickHouse that have no underscore.
	oneWordSettings = []string{"compatibility", "dialect", "extremes", "final", "limit", "offset", "priority", "profile", "readonly", "workload"}
	// pasted values are taken as they are, with a plus sign that is no space.
	pasted = []string{"username", "password", "database", "access_token"}
	// ownHeaders describe an insert's body or its target, so no URL may set them.
	ownHeaders = regexp.MustCompile(`^(Content-.*|Transfer-Encoding|Accept-Encoding|Expect|X-Clickhouse-(Database|Format|Query-Id))$`)
	headerName = regexp.MustCompile(`^[\w-]+$`)
)

func sortOptions(text string) (*urlOptions, error) {
	o := &urlOptions{driver: url.Values{}, prefixedSettings: map[string]string{}, headers: http.Header{}}
	for option := range strings.SplitSeq(text, "&") {
		name, value, hasValue := strings.Cut(option, "=")
		name = unescape(name)
		if other, ok := renamed[name]; ok {
			name = other
		}
		if !slices.Contains(pasted, name) {
			value = strings.ReplaceAll(value, "+", " ")
		}
		if o.driver.Has("password") {
			o.afterPassword = append(o.afterPassword, name)
		}
		if err := o.add(name, unescape(value), hasValue); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (o *urlOptions) add(name, value string, hasValue bool) error {
	switch {
	case name == "", slices.Contains(nodeTuning, name):
	case name == "secure", name == "skip_verify":
		on, err := strconv.ParseBool(value)
		if err != nil && value != "" {
			return o.refuse(name, "it must be true or false")
		}
		o.driver.Add(name, strconv.FormatBool(on || value == ""))
	case !hasValue:
		return o.refuse(name, "it has no value")
	case name == "access_token":
		o.token = value
	case strings.HasPrefix(name, headerPrefix):
		return o.addHeader(name, value)
	case settingPrefix.MatchString(name):
		o.prefixedSettings[settingPrefix.ReplaceAllString(name, "")] = value
	default:
		o.driver.Add(name, value)
	}
	return nil
}

func (o *urlOptions) addHeader(option, value string) error {
	name := http.CanonicalHeaderKey(strings.TrimPrefix(option, headerPrefix))
	switch {
	case !headerName.MatchString(name) || hasControl(value):
		return o.refuse(option, "it is no valid HTTP header")
	case ownHeaders.MatchString(name):
		return o.refuse(option, "that header would change how an insert is read")
	}
	o.headers.Set(name, value)
	return nil
}

// settings joins ours to those that clickhouse-go has found, and checks them like a caller's.
func (o *urlOptions) settings(found driver.Settings) (map[string]string, error) {
	settings := maps.Clone(o.prefixedSettings)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		// As a setting, ssl=true would leave TLS off, and Password=x would be stored and logged.
		if !strings.Contains(name, "_") && !slices.Contains(oneWordSettings, name) {
			return nil, o.refuse(name, "it is no option or setting; those of the login are secure, skip_verify, user, password and access_token")
		}
		settings[name] = fmt.Sprint(found[name])
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if reason := objection(name, settings[name]); reason != "" {
			return nil, o.refuse(name, reason)
		}
	}
	return settings, nil
}

func (o *urlOptions) refuse(name, reason string) error {
	if slices.Contains(o.afterPassword, name) {
		return errors.New("an option after the ClickHouse URL's password is refused (write & in a password as %26): " + reason)
	}
	return fmt.Errorf("the ClickHouse URL's option %.100q is refused: %s", name, reason)
}

// explain words an error of clickhouse-go. Its own text may quote a value or the URL.
func (o *urlOptions) explain(err error) error {
	if strings.Contains(err.Error(), "tls_server_name") {
		return o.refuse("tls_server_name", "it needs a name, and a URL with TLS")
	}
	for _, name := range slices.Sorted(maps.Keys(o.driver)) {
		alone := url.Values{name: o.driver[name], "secure": {"true"}}
		if _, err := driver.ParseDSN("tcp://host?" + alone.Encode()); err != nil {
			return o.refuse(name, "its value is malformed; times are written as 10s, counts as 10, and a proxy as an escaped URL")
		}
	}
	return errors.New("the ClickHouse URL must have the form " + urlForms)
}
