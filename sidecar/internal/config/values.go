package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// The errors of this file never repeat the text, which may be a password in the wrong place.

func verbatim(text string) (string, error) { return text, nil }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("use true or false")
}

func parseLevel(text string) (string, error) {
	switch level := strings.ToLower(text); level {
	case "debug", "info", "warn", "error":
		return level, nil
	case "warning":
		return "warn", nil
	}
	return "", errors.New("use debug, info, warn or error")
}

func parseSocket(text string) (string, error) {
	if strings.Contains(text, "://") {
		return "", errors.New("use the path of a file, such as /run/outrigger/outrigger.sock")
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(text) > limit {
		return "", fmt.Errorf("the path has %d bytes, and this system allows a socket %d", len(text), limit)
	}
	return text, nil
}

func parseAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", errors.New("use HOST:PORT, such as 127.0.0.1:9464, or :9464 for every interface")
	}
	return text, nil
}

// parseNumber reads a plain or scientific number. Separators must group thousands, since "1,5"
// is one and a half in much of the world.
func parseNumber(text string) (float64, bool) {
	if grouped, _ := regexp.MatchString(`^[1-9]\d{0,2}([,_ ]\d{3})+$`, text); grouped {
		text = strings.NewReplacer(",", "", "_", "", " ", "").Replace(text)
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && number >= 0 && number < 1<<53
}

// splitUnit separates "1.5 GiB" into its number and its unit in lower case.
func splitUnit(text string) (number float64, unit string, ok bool) {
	end := strings.LastIndexAny(text, "0123456789") + 1
	number, ok = parseNumber(text[:end])
	return number, strings.ToLower(strings.TrimSpace(text[end:])), ok
}

func countFrom(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		number, ok := parseNumber(text)
		if !ok || number != math.Trunc(number) || number < float64(least) || number > math.MaxInt32 {
			return 0, fmt.Errorf("use a whole number from %d to %d", least, math.MaxInt32)
		}
		return int(number), nil
	}
}

func parseThreads(text string) (*int, error) {
	const most = 1024
	threads, err := countFrom(0)(text)
	if err != nil || threads > most {
		return nil, fmt.Errorf("use a whole number from 0 to %d, or leave it unset to follow the CPU quota", most)
	}
	return &threads, nil
}

func parseShare(text string) (float64, error) {
	share, unit, ok := splitUnit(text)
	if unit == "%" {
		share, unit = share/100, ""
	}
	if !ok || unit != "" || share <= 0 || share > 1 {
		return 0, errors.New("use a number above 0 and up to 1, such as 0.25 or 25%")
	}
	return share, nil
}

// parseSize reads units as Kubernetes does: Mi and MiB count in 1024s, M and MB in 1000s.
func parseSize(text string) (int, error) {
	number, unit, ok := splitUnit(text)
	scale, err := humanize.ParseBytes("1" + unit)
	if size := number * float64(scale); ok && err == nil && size < 1<<53 {
		return int(size), nil
	}
	return 0, errors.New("use a size such as 256MiB, 256Mi or 1G")
}

func sizeFrom(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		size, err := parseSize(text)
		if err == nil && size < least {
			err = fmt.Errorf("that is %s bytes, and the least is %s", humanize.Comma(int64(size)), humanize.IBytes(uint64(least)))
		}
		return size, err
	}
}

func parseBatchBytes(text string) (int, error) {
	if text == "0" {
		return 0, nil
	}
	return sizeFrom(1 << 10)(text)
}

// parseDuration reads Go's durations, and also days and units in words. A bare number is refused:
// it could be seconds or milliseconds.
func parseDuration(text string) (time.Duration, error) {
	joined := regexp.MustCompile(`(\pL) +| +(\pL)`).ReplaceAllString(text, "$1$2")
	if duration, err := time.ParseDuration(joined); err == nil {
		return duration, nil
	}
	number, unit, ok := splitUnit(text)
	var scale time.Duration
	switch unit { // not "m": Go has read that, and "M" may be months
	case "ms", "msec", "millisecond", "milliseconds":
		scale = time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		scale = time.Second
	case "min", "mins", "minute", "minutes":
		scale = time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		scale = time.Hour
	case "d", "day", "days":
		scale = 24 * time.Hour
	}
	if duration := number * float64(scale); ok && scale != 0 && duration < math.MaxInt64 {
		return time.Duration(duration), nil
	}
	return 0, errors.New("use a time with its unit, such as 500ms, 5s, 10m or 1h")
}

func durationFrom(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, err := parseDuration(text)
		if err == nil && duration < least {
			err = fmt.Errorf("the least is %s", least)
		}
		return duration, err
	}
}
