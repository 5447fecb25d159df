package value

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A DateOrder says how to read a date such as 03/01/2030.
type DateOrder int

// Without an order, such a date is taken only if one reading is possible.
const (
	NoOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// maxTimeBytes is more than any way to write a time needs.
const maxTimeBytes = 120

// A civil time is the fields of a Written one, before they are checked.
type civil struct {
	year, month, day, hour, minute, second int
	Written
}

// ParseTime reads a date with its year, and perhaps a clock and an offset; or Unix time of 9 digits or more.
func ParseTime(text []byte, order DateOrder) (Written, error) {
	c, isISO := parseISO(text)
	if isISO {
		return c.check()
	}
	if len(text) > maxTimeBytes {
		return Written{}, ErrNoTime
	}
	if unix, ok := parseUnix(text); ok {
		return unix, nil
	}
	c, err := parseLoosely(strings.ToLower(strings.TrimSpace(string(text))), order)
	if err != nil {
		return Written{}, err
	}
	return c.check()
}

func (c *civil) check() (Written, error) {
	moment := time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, 0, time.UTC)
	validDay := c.month >= 1 && c.month <= 12 && c.day >= 1 && (c.day <= 28 || moment.Day() == c.day)
	if !validDay || c.hour > 23 || c.minute > 59 || c.second > 59 {
		return Written{}, ErrNoSuchTime
	}
	c.wall = moment.Unix()
	return c.Written, nil
}

// parseISO is the quick way for 2030-01-31, and for that with 12:00:00, a fraction and Z.
func parseISO(text []byte) (c civil, ok bool) {
	ok = len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-'
	if !ok {
		return c, false
	}
	pair := func(at int) int {
		tens, ones := text[at]-'0', text[at+1]-'0'
		ok = ok && tens <= 9 && ones <= 9
		return int(tens)*10 + int(ones)
	}
	c.year, c.month, c.day = pair(0)*100+pair(2), pair(5), pair(8)
	if len(text) == len(time.DateOnly) {
		return c, ok
	}
	if len(text) < len(time.DateTime) || (text[10] != 'T' && text[10] != ' ') || text[13] != ':' || text[16] != ':' {
		return c, false
	}
	c.hour, c.minute, c.second = pair(11), pair(14), pair(17)
	rest := text[len(time.DateTime):]
	if len(rest) > 1 && rest[0] == '.' {
		var fraction []byte
		fraction, rest = cutDigits(rest[1:])
		c.nanos = nanosOf(fraction)
	}
	c.hasOffset = len(rest) == 1 && rest[0] == 'Z'
	return c, ok && (c.hasOffset || len(rest) == 0)
}

func nanosOf(fraction []byte) int {
	fraction = fraction[:min(len(fraction), 9)]
	digits, _ := plainDigits(fraction)
	return int(digits) * int(powersOfTen[9-len(fraction)])
}

// parseUnix tells seconds, milliseconds, microseconds and nanoseconds apart by their number of digits, as
// ClickHouse does. Fewer than nine could be a year or a date.
func parseUnix(text []byte) (Written, bool) {
	whole, rest := cutDigits(text)
	var fraction []byte
	switch len(whole) {
	case 9, 10:
		if len(rest) > 1 && rest[0] == '.' {
			fraction, rest = cutDigits(rest[1:])
		}
	case 13, 16, 19:
		whole, fraction = whole[:10], whole[10:]
	default:
		return Written{}, false
	}
	seconds, _ := plainDigits(whole)
	return Written{wall: int64(seconds), nanos: nanosOf(fraction), hasOffset: true}, len(rest) == 0
}

const (
	monthName = `(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`
	ordinal   = `(\d\d?)(?:st|nd|rd|th)?`
)

var (
	months  = []string{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}
	weekday = regexp.MustCompile(`^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +`)
	// yearLast is the form of C's asctime and of the command date.
	yearLast = regexp.MustCompile(`^([a-z]+ +\d\d?) (\d\d?:.*) (\d{4})$`)
	// dateForms give the places of the year, the month and the day among their groups.
	dateForms = []struct {
		pattern          *regexp.Regexp
		year, month, day int
	}{
		{regexp.MustCompile(`^(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)`), 1, 2, 3},
		{regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)`), 1, 2, 3},
		{regexp.MustCompile(`^(\d{4})[-/. ]+` + monthName + `[-/. ]+` + ordinal), 1, 2, 3},
		{regexp.MustCompile(`^` + ordinal + `[-/. ]*` + monthName + `[-/., ]*(\d{4})`), 3, 2, 1},
		{regexp.MustCompile(`^` + monthName + `[-/. ]+` + ordinal + `[-/., ]+(\d{4})`), 3, 1, 2},
	}
	numericDate = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4})`)
	clockForm   = regexp.MustCompile(`^(?:[t_:, -]*(?:(\d\d?):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)?(\d\d)?)(?:[.,](\d+))? *([ap]m)?)?` +
		` *(z|utc|gmt|msk)? *(?:([-+])(\d\d?)(?::?(\d\d))?(?: +(?:[a-z]{3,5}|\(.*\)))?)?$`)
)

// parseLoosely reads the other ways in which programs and people write a time.
func parseLoosely(text string, order DateOrder) (c civil, err error) {
	text = weekday.ReplaceAllString(text, "")
	text = yearLast.ReplaceAllString(text, "$1 $3 $2")
	rest, err := c.readDate(text, order)
	if err != nil {
		return c, err
	}
	return c, c.readClock(rest)
}

func (c *civil) readDate(text string, order DateOrder) (rest string, err error) {
	for _, form := range dateForms {
		if match := form.pattern.FindStringSubmatch(text); match != nil {
			c.year, c.month, c.day = atoi(match[form.year]), monthOf(match[form.month]), atoi(match[form.day])
			return text[len(match[0]):], nil
		}
	}
	match := numericDate.FindStringSubmatch(text)
	if match == nil {
		return "", ErrNoTime
	}
	c.day, c.month, c.year = atoi(match[1]), atoi(match[3]), atoi(match[4])
	switch {
	case c.month > 12 || (order == MonthFirst && c.day <= 12):
		c.day, c.month = c.month, c.day
	case order == NoOrder && match[2] != "." && c.day <= 12 && c.day != c.month: // nobody puts the month before a dot
		return "", ErrDayOrMonth
	}
	return text[len(match[0]):], nil
}

func (c *civil) readClock(text string) error {
	match := clockForm.FindStringSubmatch(text)
	if match == nil {
		return ErrNoTime
	}
	// Of each pair of groups, one is empty.
	hour, minute, second := match[1]+match[4], match[2]+match[5], match[3]+match[6]
	fraction, half, zone, sign, offsetHours, offsetMinutes := match[7], match[8], match[9], match[10], atoi(match[11]), atoi(match[12])
	// 2030-01-31-05 could be an hour or an offset, and 12:30.5 half a minute.
	if (minute == "" && strings.HasPrefix(text, "-")) || (fraction != "" && second == "") || offsetHours > 23 || offsetMinutes > 59 {
		return ErrNoTime
	}
	c.hour, c.minute, c.second = atoi(hour), atoi(minute), atoi(second)
	c.nanos = nanosOf([]byte(fraction))
	if half != "" && (c.hour < 1 || c.hour > 12) {
		return ErrNoSuchTime
	}
	if half != "" {
		c.hour = c.hour%12 + map[string]int{"pm": 12}[half]
	}

	c.hasOffset = zone != "" || sign != ""
	c.offset = offsetHours*3600 + offsetMinutes*60
	if sign == "-" {
		c.offset = -c.offset
	}
	if zone == "msk" && sign == "" {
		c.offset = 3 * 3600
	}
	return nil
}

func monthOf(text string) int {
	if len(text) < 3 {
		return atoi(text)
	}
	return slices.Index(months, text[:3]) + 1
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits) // a pattern has matched them, or nothing
	return n
}
