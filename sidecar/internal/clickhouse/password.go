package clickhouse

import (
	"net/url"
	"strconv"
	"strings"
)

// URLIfPublic returns a URL in a form that may be stored. It reports false if the URL has a password or
// another secret, or is malformed and so might.
func URLIfPublic(text string) (string, bool) {
	e, err := parseURL(text)
	if err != nil || e.hasSecrets() {
		return "", false
	}
	return e.spell(false), true
}

// hasSecrets counts any header as one, since gateways take their keys that way.
func (e *endpoint) hasSecrets() bool {
	return e.password != "" || e.token != "" || len(e.headers) > 0 || e.proxy != nil && e.proxy.User != nil
}

// spell writes the endpoint in one way, however it was typed.
func (e *endpoint) spell(withSecrets bool) string {
	text := e.scheme() + "://"
	if withSecrets && e.password != "" {
		text += escape(e.user) + ":" + escape(e.password) + "@"
	} else if e.user != "" {
		text += escape(e.user) + "@"
	}
	text += strings.Join(e.addresses, ",")
	if e.database != "" {
		text += "/" + escape(e.database)
	}
	options := e.publicOptions()
	if withSecrets {
		e.addSecrets(options)
	}
	if len(options) > 0 {
		text += "?" + strings.ReplaceAll(options.Encode(), "+", "%20")
	}
	return text
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (e *endpoint) publicOptions() url.Values {
	options := url.Values{}
	if !e.http && (e.secure || endsInSecurePort(e.addresses)) {
		options.Set("secure", strconv.FormatBool(e.secure))
	}
	if e.skipVerify {
		options.Set("skip_verify", "true")
	}
	if e.serverName != "" {
		options.Set("tls_server_name", e.serverName)
	}
	if e.dialTimeout != 0 {
		options.Set("dial_timeout", e.dialTimeout.String())
	}
	if e.path != "" {
		options.Set("http_path", e.path)
	}
	if e.proxy != nil {
		options.Set("http_proxy", e.proxy.Scheme+"://"+e.proxy.Host)
	}
	// With the prefix, no setting is taken for an option of the same name.
	for name, value := range e.settings {
		options.Set("ch_"+name, value)
	}
	return options
}

func (e *endpoint) addSecrets(options url.Values) {
	if e.token != "" {
		options.Set("access_token", e.token)
	}
	if e.proxy != nil {
		options.Set("http_proxy", e.proxy.String())
	}
	for name := range e.headers {
		options.Set(headerPrefix+name, e.headers.Get(name))
	}
}
