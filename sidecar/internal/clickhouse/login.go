package clickhouse

import (
	"errors"
	"os"
	"strings"
	"unicode"
)

const (
	byteOrderMark = "\uFEFF"
	defaultUser   = "default"
	// tokenUser stands in the native handshake's user name when its password is a token.
	tokenUser = " JWT AUTHENTICATION "
)

// A login has a token, or else a user, who may have a password.
type login struct{ user, password, token string }

func checkLogin(e *endpoint, options Options) error {
	hasPassword := e.password != "" || options.PasswordFile != ""
	hasToken := e.token != "" || options.TokenFile != ""
	switch {
	case e.password != "" && options.PasswordFile != "":
		return errors.New("the ClickHouse password is both in the URL and in a file; keep one")
	case e.token != "" && options.TokenFile != "":
		return errors.New("the ClickHouse token is both in the URL and in a file; keep one")
	case hasPassword && hasToken:
		return errors.New("both a password and a token are set for ClickHouse; keep one")
	case !e.secure && options.TokenFile != "":
		return errors.New("a token file is set, but the ClickHouse URL does not use TLS; write https:// or add ?secure=true")
	case !e.secure && (options.CAFile != "" || options.CertFile != ""):
		return errors.New("a CA or client certificate is set, but the ClickHouse URL does not use TLS; write https:// or add ?secure=true")
	case options.KeyFile != "" && options.CertFile == "":
		return errors.New("a client key is set for ClickHouse, but no client certificate")
	}
	return nil
}

func (d *dialer) currentLogin() (login, error) {
	current := login{user: d.endpoint.userName(), password: d.endpoint.password, token: d.endpoint.token}
	var err error
	switch {
	case d.options.PasswordFile != "":
		current.password, err = readPassword(d.options.PasswordFile)
	case d.options.TokenFile != "":
		current.token, err = readToken(d.options.TokenFile)
	}
	return current, err
}

func readPassword(path string) (string, error) {
	content, err := readSecret("password", path)
	firstLine, _, _ := strings.Cut(content, "\n")
	return strings.TrimSuffix(firstLine, "\r"), err
}

func readToken(path string) (string, error) {
	content, err := readSecret("token", path)
	if err != nil {
		return "", err
	}
	token := strings.TrimPrefix(strings.TrimSpace(content), "Bearer ")
	if token == "" || hasControl(token) {
		return "", SetupError("the ClickHouse token file %s must hold one token, on one line", path)
	}
	return token, nil
}

func readSecret(kind, path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", SetupError("cannot read the ClickHouse %s file: %v", kind, err)
	}
	return strings.TrimPrefix(string(content), byteOrderMark), nil
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }
