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
	f("http://host:8123/proxy/path/?database=db", "http://host:8123/proxy/path?database=db", "")
	f("http://host:8123?user=me@corp&password=a@b+c&database=db", "http://me%40corp@host:8123/db", "a@b+c")
	f("http://:pw@host:8123", "http://host:8123", "pw")
	f("http://u:p%40%2541@host:8123", "http://u@host:8123", "p@%41")
	for _, password := range []string{"p@ss", "a/b", "a?b=c", "a#b", "a:b", "100%", "a b", "a,b", "é+&=", "[x]", "a://b", "123/x?y"} {
		f("clickhouse://u:"+password+"@host:9000/db", "clickhouse://u@host:9000/db", password)
		f("https://u:"+password+"@host:8443/db?skip_verify=true", "https://u@host:8443/db?skip_verify=true", password)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for typed, want := range map[string]string{
		"":                                    "must have the form",
		"u:secret@host:9000":                  "must have the form",
		"postgres://u:secret@host":            "must have the form",
		"clickhouse://u:secret":               "port",
		"clickhouse://u:x?secret":             "port",
		"clickhouse://u:secret@":              "host",
		"clickhouse://u:secret@a,,b":          "host",
		"clickhouse://u:secret@host:99999":    "port",
		"clickhouse://u:secret@host/a/b":      "one database name",
		"clickhouse://host/a?database=b":      "two databases",
		"clickhouse://u:secret@host?sslmode=": `unknown option "sslmode"`,
		"http://host?password=a&secret":       "%26",
		"clickhouse://host?secure=maybe":      "true or false",
		"https://host?secure=false":           "secure=false",
	} {
		if err := CheckURL(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("CheckURL(%q) = %v, want %q", typed, err, want)
		}
	}
}

func TestContradictoryConfigIsRefused(t *testing.T) {
	for want, options := range map[string]Options{
		"both in the URL and in a file": {URL: "http://u:p@host", PasswordFile: "f"},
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
	f(Options{URL: "https://a/one?database=new"}, "https://a:443/one?database=old", Options{URL: "https://a:443/one?database=old"})
	f(Options{URL: "https://a/one?database=db"}, "https://a:443/two?database=db", Options{})
	f(Options{URL: "http://u:pw@new:1/db"}, "http://u@old:1/db", Options{})
	f(Options{URL: "http://u:pw@a:1/db"}, "http://v@a:1/db", Options{})
	f(Options{}, "http://a:1", Options{})
}

// The command hides whatever looks like credentials in an error.
func TestTheExampleURLHasNothingToRedact(t *testing.T) {
	if err := CheckURL("nonsense"); err == nil || !strings.Contains(err.Error(), "clickhouse://host") || strings.Contains(err.Error(), "@") {
		t.Fatal(err)
	}
}
