package clickhouse

import (
	"strings"
	"testing"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	f := func(typed, destination, password string) {
		t.Helper()
		e, err := parseURL(typed)
		if err != nil || e.spell(false) != destination || e.password != password {
			t.Errorf("%s is %s with the password %q; %v", typed, e.spell(false), e.password, err)
		}
		if again, err := parseURL(e.spell(true)); err != nil || again.spell(false) != destination || again.password != password {
			t.Errorf("%s does not read back: %+v, %v", destination, again, err)
		}
	}
	f("clickhouse://host", "clickhouse://host:9000", "")
	f("\uFEFF TCP://Host:9001/db/\r\n", "clickhouse://host:9001/db", "")
	f("clickhouse://a, b:1,[::1],[::2]:2,a/db", "clickhouse://a:9000,b:1,[::1]:9000,[::2]:2/db", "")
	f("clickhouse://host/db?secure", "clickhouse://host:9440/db?secure=true", "")
	f("clickhouses://host?skip_verify=1", "clickhouse://host:9440?secure=true&skip_verify=true", "")
	f("clickhouse://host:9440", "clickhouse://host:9440?secure=true", "")
	f("clickhouse://host:9440?secure=false", "clickhouse://host:9440?secure=false", "")
	f("https://host/my%20db", "https://host:443/my%20db", "")
	f("http://host:8123/proxy/path/?database=db", "http://host:8123/db?http_path=%2Fproxy%2Fpath%2F", "")
	f("http://host:8123?user=me@corp&password=a@b+c&database=db", "http://me%40corp@host:8123/db", "a@b+c")
	f("clickhouse://host:9440?database=secure_logs", "clickhouse://host:9440/secure_logs?secure=true", "")
	f("http://host:8443?secure=true", "https://host:8443", "")

	// The forms of the Collector's manual, and of clickhouse-go's.
	f("tcp://a:9000,tcp://b:9000", "clickhouse://a:9000,b:9000", "")
	f("tcp://u:p@a:1/db, TCP://u:p@b:2/db?secure=true", "clickhouse://u@a:1,b:2/db?secure=true", "p")
	f("https://a:1,b:2", "https://a:1,b:2", "")
	f("tcp://127.0.0.1:9000?dial_timeout=10s&compress=lz4", "clickhouse://127.0.0.1:9000?dial_timeout=10s", "")
	f("tcp://a?connection_open_strategy=round_robin&client_info_product=x/1&max_open_conns=9&debug=true", "clickhouse://a:9000", "")
	f("clickhouse://a?enable_json_type=1&async_insert=true", "clickhouse://a:9000?ch_async_insert=1&ch_enable_json_type=1", "")
	f("clickhouse://a?password=p&workload=ingest", "clickhouse://a:9000?ch_workload=ingest", "p")
	f("clickhouse://b/one?hosts=a&alt_hosts=c:1,d&database=two", "clickhouse://a:9000,b:9000,c:1,d:9000/two", "")
	f("tcp://a?secure=true&tls_server_name=ch.example", "clickhouse://a:9440?secure=true&tls_server_name=ch.example", "")
	f("http://u:pw@a:1/db?http_proxy=http://me:pw@proxy:3128&http_path=ch", "http://u@a:1/db?http_path=%2Fch&http_proxy=http%3A%2F%2Fproxy%3A3128", "pw")
	f("tcp://u:pw@a:1/db?log_comment=me@corp+x", "clickhouse://u@a:1/db?ch_log_comment=me%40corp%20x", "pw")

	// Those of @clickhouse/client.
	f("https://bob:pw@a:8443/db?application=app&request_timeout=60000&max_open_connections=10&compression_request=1&compression_response=false"+
		"&log_level=TRACE&keep_alive_enabled=false&keep_alive_idle_socket_ttl=2500&session_id=s&http_header_X-Key=k", "https://bob@a:8443/db", "pw")
	f("http://a:1/db?pathname=ch&clickhouse_setting_insert_quorum=2&ch_wait_for_async_insert=0",
		"http://a:1/db?ch_insert_quorum=2&ch_wait_for_async_insert=0&http_path=%2Fch", "")
	f("https://a?access_token=x.y.z", "https://default@a:443", "")

	f("http://:pw@host:8123", "http://host:8123", "pw")
	f("http://u:p%40%2541@host:8123", "http://u@host:8123", "p@%41")
	for _, password := range []string{"p@ss", "a/b", "a?b=c", "a#b", "a:b", "100%", "a b", "a,b", "é+&=", "[x]", "a://b", "123/x?y", "a?b_c=d", "p@ss?x=1"} {
		f("clickhouse://u:"+password+"@host:9000/db", "clickhouse://u@host:9000/db", password)
		f("https://u:"+password+"@host:8443/db?skip_verify=true", "https://u@host:8443/db?skip_verify=true", password)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for typed, want := range map[string]string{
		"":                                             "must have the form",
		"u:secret@host:9000":                           "must have the form",
		"postgres://u:secret@host":                     "must have the form",
		"clickhouse://u:secret":                        "port",
		"clickhouse://u:x?secret":                      "port",
		"clickhouse://u:secret@":                       "host",
		"clickhouse://u:secret@a,,b":                   "host",
		"clickhouse://u:secret@host:99999":             "port",
		"clickhouse://u:secret@host/a/b":               "one database name",
		"tcp://u:secret@host?typo":                     `"typo" is refused: it has no value`,
		"tcp://host?insert_deduplicate=0":              `"insert_deduplicate" is refused`,
		"http://host?ch_profile=secret":                `"profile" is refused`,
		"http://host?query=secret":                     `"query" is refused`,
		"http://host?password=a&secret!=b":             "%26",
		"tcp://host?dial_timeout=secret":               `"dial_timeout" is refused`,
		"tcp://host?tls_server_name=a":                 "TLS",
		"tcp://host?alt_hosts=a:secret":                "port",
		"tcp://a?database=db,tcp://u:secret@b":         "after the last",
		"tcp://a?log_comment=x, tcp://u:secret@b":      "after the last",
		"tcp://host?Password=secret":                   `"Password" is refused`,
		"http://u:secret@host?ssl=true":                `"ssl" is refused`,
		"http://host?password=a&secret=b":              "%26",
		"tcp://a,http://b":                             "must not differ",
		"tcp://u:secret@a/one,tcp://b/two":             "must not differ",
		"http://host?http_proxy=u:secret@proxy":        "http_proxy",
		"http://host?http_proxy=http://u:secret@a%20b": "http_proxy",
		"http://host?http_header_a=secret%0Ab":         "no valid HTTP header",
		"http://host?http_header_content-encoding=br":  "how an insert is read",
		"http://host?password=a&secret":                "%26",
		"clickhouse://host?secure=maybe":               "true or false",
		"https://host?secure=false":                    "secure=false",
	} {
		if err := CheckURL(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("CheckURL(%q) = %v, want %q", typed, err, want)
		}
	}
}

func TestContradictoryConfigIsRefused(t *testing.T) {
	for want, options := range map[string]Options{
		"both in the URL and in a file": {URL: "http://u:p@host", PasswordFile: "f"},
		"a password and a token":        {URL: "https://u:p@host", TokenFile: "f"},
		"token is both":                 {URL: "https://host?access_token=t", TokenFile: "f"},
		"a token file is set, but":      {URL: "http://host", TokenFile: "f"},
		"does not use TLS":              {URL: "clickhouse://host", CAFile: "f"},
		"no client certificate":         {URL: "https://host", KeyFile: "f"},
	} {
		if _, err := New(options, NewPool()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%+v) = %v, want %q", options, err, want)
		}
	}
}

func TestReachingSendsAPasswordOnlyWhereItsSettingsDo(t *testing.T) {
	f := func(own Options, destination string, want Options) {
		t.Helper()
		got, ok := own.Reaching(destination)
		equal(t, "options for "+destination, got, want)
		equal(t, "reaches "+destination, ok, want != Options{})
	}
	f(Options{URL: "http://u:p@w@a:1,b:2/new"}, "http://u@c:3,b:2/old", Options{URL: "http://u:p%40w@b:2/old"})
	f(Options{URL: "https://default@a:1/new", PasswordFile: "p", CAFile: "ca", StreamedInserts: true}, "http://a:1",
		Options{URL: "https://default@a:1", PasswordFile: "p", CAFile: "ca", StreamedInserts: true})
	f(Options{URL: "https://a/one?database=new"}, "https://a:443/one?database=old", Options{URL: "https://a:443/old?http_path=%2Fone%2F"})
	f(Options{URL: "https://a?access_token=t&insert_quorum=3"}, "https://default@a:443?ch_insert_quorum=2",
		Options{URL: "https://default@a:443?access_token=t&ch_insert_quorum=2"})
	f(Options{URL: "https://new", TokenFile: "t"}, "https://old:443", Options{})
	f(Options{URL: "https://a/one?database=db"}, "https://a:443/two?database=db", Options{})
	f(Options{URL: "http://u:pw@new:1/db"}, "http://u@old:1/db", Options{})
	f(Options{URL: "http://u:pw@a:1/db"}, "http://v@a:1/db", Options{})
	f(Options{}, "http://a:1", Options{})
}

func TestAURLWithASecretIsNotStored(t *testing.T) {
	for _, secret := range []string{"password=x", "access_token=x", "http_header_X-Key=x", "http_proxy=http://u:x@proxy"} {
		_, public := URLIfPublic("https://host?" + secret)
		equal(t, secret+" is public", public, false)
	}
}

func TestDestinationsOfTheFirstReleaseAreStillReached(t *testing.T) {
	for _, stored := range []string{
		"clickhouse://u@a:9440,b:9000/db", "clickhouse://a:9440?secure=false", "clickhouse://a:1/my%20db?secure=true&skip_verify=true",
		"https://me%40corp@gateway:443/some/path?database=a%2Bb", "http://[::1]:8123,[::2]:8123",
	} {
		_, reaches := Options{URL: stored}.Reaching(stored)
		equal(t, "reaches "+stored, reaches, true)
	}
}

// The command hides whatever looks like credentials in an error.
func TestTheExampleURLHasNothingToRedact(t *testing.T) {
	if err := CheckURL("nonsense"); err == nil || !strings.Contains(err.Error(), "clickhouse://host") || strings.Contains(err.Error(), "@") {
		t.Fatal(err)
	}
}
