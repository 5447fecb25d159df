package clickhouse

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// A typedURL is a URL in its parts, before any of them has a meaning.
type typedURL struct {
	scheme         string
	user, password string
	hosts          []string
	// path has no slash at either end. It and options still have their escapes.
	path, options string
}

const schemes = `(?i:clickhouses?|tcp|https?)`

var (
	knownScheme = regexp.MustCompile(`^` + schemes + `$`)
	// furtherURL begins the second server in tcp://a:9000,tcp://b:9000.
	furtherURL = regexp.MustCompile(`,\s*(` + schemes + `)://`)
	hostName   = regexp.MustCompile(`^[\w.-]+$`)
	// Between them these two match the name of each option, and of nearly each setting.
	loginOption = regexp.MustCompile(`[?&](secure|skip_verify|database|user|username|password)=`)
	otherOption = regexp.MustCompile(`[?&](hosts|pathname|application|[a-z]+_[\w-]+)=`)
)

// splitURL does not use url.Parse, which takes neither a list of hosts nor a password pasted as it
// is, and quotes its input in errors.
func splitURL(text string) (typedURL, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)), "://")
	if !knownScheme.MatchString(scheme) {
		return typedURL{}, errors.New("the ClickHouse URL must have the form " + urlForms)
	}
	start := optionsStart(rest)
	if furtherURL.MatchString(rest[start:]) {
		// The next server, with its password, would become part of an option's value.
		return typedURL{}, errors.New("the options of a ClickHouse URL must come once, after the last of its servers; write a comma in a value as %2C")
	}
	typed, err := splitServers(strings.ToLower(scheme), rest[:start])
	typed.options = strings.TrimPrefix(rest[start:], "?")
	return typed, err
}

// optionsStart finds the question mark that begins the options, as opposed to one in a password. An @
// can be in a password, end one, or be in an option's value.
func optionsStart(text string) int {
	end := len(text)
	if at := loginOption.FindStringIndex(text); at != nil && strings.Contains(text[:at[1]], "?") {
		end = strings.LastIndex(text[:at[1]], "?")
	}
	for _, at := range otherOption.FindAllStringIndex(text[:end], -1) {
		mark := strings.LastIndex(text[:at[1]], "?")
		if mark >= 0 && endsInServer(text[:mark]) {
			end = mark
			break
		}
	}
	hosts := strings.LastIndex(text[:end], "@") + 1
	if mark := strings.Index(text[hosts:end], "?"); mark >= 0 {
		return hosts + mark
	}
	return end
}

func endsInServer(text string) bool {
	servers := furtherURL.Split(text, -1)
	_, err := splitServer(servers[len(servers)-1])
	return err == nil
}

// splitServers takes one server or several, each after the first with a scheme of its own.
func splitServers(scheme, text string) (typedURL, error) {
	errDiffer := errors.New("the servers of a ClickHouse URL must not differ in their scheme, login or database")
	for _, further := range furtherURL.FindAllStringSubmatch(text, -1) {
		if !strings.EqualFold(further[1], scheme) {
			return typedURL{}, errDiffer
		}
	}
	all := typedURL{scheme: scheme}
	for _, server := range furtherURL.Split(text, -1) {
		one, err := splitServer(server)
		if err != nil {
			return typedURL{}, err
		}
		if differ(all.user, one.user) || differ(all.password, one.password) || differ(all.path, one.path) {
			return typedURL{}, errDiffer
		}
		all.user = cmp.Or(all.user, one.user)
		all.password = cmp.Or(all.password, one.password)
		all.path = cmp.Or(all.path, one.path)
		all.hosts = append(all.hosts, one.hosts...)
	}
	return all, nil
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// splitServer takes user:password@host,host/path.
func splitServer(text string) (typedURL, error) {
	var typed typedURL
	if at := strings.LastIndex(text, "@"); at >= 0 {
		user, password, _ := strings.Cut(text[:at], ":")
		typed.user = unescape(user)
		typed.password = unescape(password)
		text = text[at+1:]
	}
	hosts, path, _ := strings.Cut(text, "/")
	typed.path = strings.Trim(path, "/")
	for one := range strings.SplitSeq(hosts, ",") {
		host, port, err := splitHost(one)
		if err != nil {
			return typedURL{}, err
		}
		typed.hosts = append(typed.hosts, strings.TrimSuffix(net.JoinHostPort(host, port), ":"))
	}
	return typed, nil
}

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

// unescape takes text that is not valid percent-encoding to be meant literally.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
