package expr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/reader"
)

const receivedAt = "received_at"

// ParseSource reads a source, such as span.name, resource.attributes["service.name"] or
// first(log.time, received_at). docs/mappings.md has the language. The error for an unknown name
// gives the nearest valid one.
func ParseSource(signal protocol.Signal, text string) (*Source, error) {
	p := parser{catalog: reader.CatalogOf(signal), rest: text}
	if p.catalog == nil {
		return nil, fmt.Errorf("unknown signal %q", signal)
	}
	source, err := p.source(0)
	if err != nil {
		return nil, err
	}
	p.rest = strings.TrimSpace(p.rest)
	if p.rest != "" {
		return nil, fmt.Errorf("unexpected %q after the source", p.rest)
	}
	return source, nil
}

type parser struct {
	catalog *reader.Catalog
	rest    string
}

func (p *parser) take(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), mark)
	return found
}

// word takes the text before the next of the given marks.
func (p *parser) word(marks string) string {
	end := strings.IndexAny(p.rest+marks[:1], marks)
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return strings.TrimSpace(word)
}

// quoted takes a text between single or double quotes, if one comes next.
func (p *parser) quoted() (text string, found bool, err error) {
	for _, quote := range []string{`"`, `'`} {
		if p.take(quote) {
			text, p.rest, found = strings.Cut(p.rest, quote)
			if !found {
				err = fmt.Errorf("a closing %s is missing", quote)
			}
			break
		}
	}
	return text, found, err
}

func (p *parser) source(depth int) (*Source, error) {
	if text, found, err := p.quoted(); found || err != nil {
		return literal(reader.BytesValue(reader.Text, []byte(text))), err
	}
	name := p.word(",()[] \t\n\"'“”‘’")
	switch {
	case p.take("("):
		return p.call(name, depth)
	case p.take("["):
		key, found, err := p.quoted()
		if !found && err == nil {
			key = p.word("]")
			if strings.ContainsAny(key, "“”‘’\"'") {
				err = errors.New(`a key takes straight quotes, as in ["service.name"]`)
			}
		}
		if err == nil && !p.take("]") {
			err = errors.New("a closing ] is missing")
		}
		if err != nil {
			return nil, err
		}
		return p.keyed(name, key)
	default:
		return p.named(name)
	}
}

func (p *parser) call(name string, depth int) (*Source, error) {
	if !slices.Contains(functionNames, name) {
		return nil, fmt.Errorf("unknown function %q; the nearest is %q, of %s", name, nearest(name, functionNames), strings.Join(functionNames, ", "))
	}
	if depth > protocol.MaxDepth {
		return nil, fmt.Errorf("functions are nested more than %d deep", protocol.MaxDepth)
	}
	var args []*Source
	for !p.take(")") {
		if len(args) > 0 && !p.take(",") {
			return nil, fmt.Errorf("%s() lacks a comma or its closing bracket", name)
		}
		arg, err := p.source(depth + 1)
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	return apply(name, args)
}

func (p *parser) keyed(name, key string) (*Source, error) {
	if name == "constants" {
		return &Source{Op: ConstantOp, Text: key, Kind: reader.Any}, nil
	}
	field := p.catalog.Field(name)
	if field == nil || field.Kind != reader.Attributes {
		sets := slices.DeleteFunc(p.catalog.Names(), func(name string) bool { return p.catalog.Field(name).Kind != reader.Attributes })
		return nil, fmt.Errorf("unknown source %s[%q]; the nearest is %s[%[2]q]", name, key, nearest(name, append(sets, "constants")))
	}
	s := fieldSource(field)
	s.Op = AttributeOp
	s.Text = key
	s.Kind = reader.Any
	s.Parts = nil
	return s, nil
}

func (p *parser) named(name string) (*Source, error) {
	if field := p.catalog.Field(name); field != nil {
		return fieldSource(field), nil
	}
	if name == receivedAt {
		return &Source{Op: ReceivedOp, Kind: reader.Time}, nil
	}
	if name == "true" || name == "false" {
		return literal(reader.Value{Kind: reader.Bool, Number: map[string]uint64{"true": 1}[name]}), nil
	}
	if number, ok := parseNumber(name); ok {
		return literal(number), nil
	}
	// A key may also follow a dot.
	candidates := append(p.catalog.Names(), receivedAt, "uuid()")
	for i, c := range name {
		if c != '.' || i+1 == len(name) {
			continue
		}
		if source, err := p.keyed(name[:i], name[i+1:]); err == nil {
			// A pattern or an operator would name an attribute that nobody has, and leave the column empty.
			if strings.ContainsAny(source.Text, "*?|+;") {
				return nil, fmt.Errorf("%q is not one key; starting_with() selects attributes, first() chooses among sources, "+
					"and %s[%[1]q] is a key that is spelled so", source.Text, name[:i])
			}
			return source, nil
		}
		for _, set := range append(p.catalog.Names(), "constants") {
			if _, err := p.keyed(set, ""); err == nil && levenshtein.ComputeDistance(set, name[:i]) <= 2 {
				candidates = append(candidates, set+name[i:])
			}
		}
	}
	if name == "" {
		return nil, errors.New("a source is missing")
	}
	return nil, fmt.Errorf("unknown source %q; the nearest is %q%s", name, nearest(name, candidates), p.attributeHint(name))
}

// attributeHint is for a name such as service.name or span.http.route, which may be meant as a key.
func (p *parser) attributeHint(name string) string {
	set, key := "resource.attributes", name
	if record, rest, _ := strings.Cut(name, "."); p.catalog.Field(record+".attributes") != nil {
		set, key = record+".attributes", rest
	}
	if !strings.Contains(key, ".") || strings.Contains(key, "ributes") {
		return ""
	}
	return fmt.Sprintf(", and an attribute is written %s[%q]", set, key)
}

// parseNumber keeps a number such as 1.10 or 007 as text, which a String column then holds as it
// was typed, and which numeric columns take too.
func parseNumber(text string) (reader.Value, bool) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(whole, 10) == text {
		return reader.Value{Kind: reader.Int, Number: uint64(whole)}, true
	}
	number, err := strconv.ParseFloat(text, 64)
	if string(reader.AppendDouble(nil, number)) == text {
		return reader.Value{Kind: reader.Double, Number: math.Float64bits(number)}, true
	}
	return reader.BytesValue(reader.Text, []byte(text)), err == nil
}

func literal(value reader.Value) *Source {
	return &Source{Op: LiteralOp, Literal: value, Kind: value.Kind}
}

// nearest returns the name that the user most likely meant, also from the protocol's own spelling
// or from a name without its record.
func nearest(name string, valid []string) string {
	fold := func(name string) string {
		return strings.NewReplacer("unixnano", "", "filtered", "").Replace(strings.ReplaceAll(strings.ToLower(name), "_", ""))
	}
	name = fold(name)
	distance := func(candidate string) int {
		if strings.HasPrefix(fold(candidate), name+".") {
			return 1
		}
		_, short, _ := strings.Cut(fold(candidate), ".")
		return min(2*levenshtein.ComputeDistance(name, fold(candidate)), 2*levenshtein.ComputeDistance(name, short)+1)
	}
	return slices.MinFunc(valid, func(a, b string) int { return cmp.Or(distance(a)-distance(b), len(a)-len(b)) })
}
