package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/expr"
	"outrigger/sidecar/internal/rows/mapping"
)

// decodeMappings reads the values of the keys builtin and mappings, which may be nil. It returns
// the user's mappings and the built-in ones that they leave work for.
func decodeMappings(file string, builtin, mappings *yaml.Node) ([]mapping.Mapping, error) {
	all, err := joinMappings(builtin, mappings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return all, nil
}

func joinMappings(builtinNode, mappingsNode *yaml.Node) ([]mapping.Mapping, error) {
	options, keep, err := decodeBuiltin(builtinNode)
	if err != nil {
		return nil, err
	}
	nodes := sequence(mappingsNode)
	var own []mapping.Mapping
	for _, node := range nodes {
		m, err := decodeMapping(node)
		if err != nil {
			return nil, err
		}
		own = append(own, m)
	}
	all := slices.DeleteFunc(builtin.Mappings(options), func(builtin mapping.Mapping) bool {
		return !keep && slices.ContainsFunc(own, func(m mapping.Mapping) bool { return m.Replaces(builtin) })
	})
	nodes, all = append(slices.Repeat([]*yaml.Node{builtinNode}, len(all)), nodes...), append(all, own...)
	// A call's rows are numbered by table, so a table takes each signal by one mapping.
	for i, m := range all {
		if slices.ContainsFunc(all[:i], func(other mapping.Mapping) bool { return other.Table == m.Table && other.Signal == m.Signal }) {
			return nil, errorAt(nodes[i], "table %s is already filled from %s by another mapping", quote(m.Table), m.Signal)
		}
	}
	return all, nil
}

// sequence returns the elements of a list. Anything else is a list of one.
func sequence(node *yaml.Node) []*yaml.Node {
	node = resolve(node)
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.SequenceNode:
		return node.Content
	default:
		return []*yaml.Node{node}
	}
}

// eachKey calls read with the values of a map whose keys are among valid.
func eachKey(node *yaml.Node, valid []string, read func(key string, value *yaml.Node) error) error {
	pairs, err := entries(node)
	if err != nil {
		return err
	}
	var seen []string
	for _, pair := range pairs {
		key, err := choose(pair.key, "key", valid)
		if err != nil {
			return err
		}
		if slices.Contains(seen, key) {
			return errorAt(pair.key, "%s is set twice", key)
		}
		seen = append(seen, key)
		if !isNull(pair.value) {
			if err := read(key, pair.value); err != nil {
				return err
			}
		}
	}
	return nil
}

func parseNode[T any](key string, node *yaml.Node, parse func(string) (T, error)) (value T, err error) {
	text, err := scalar(node)
	if err != nil {
		return value, fmt.Errorf("%w for %s", err, key)
	}
	value, err = parse(text)
	if err != nil {
		return value, errorAt(node, "%s: %w", key, err)
	}
	return value, nil
}

func decodeBuiltin(node *yaml.Node) (options builtin.Options, keep bool, err error) {
	err = eachKey(node, []string{"json", "ttl", "drop", "keep", "tables", "cluster", "engine"}, func(key string, value *yaml.Node) (err error) {
		switch key {
		case "json":
			options.JSON, err = parseNode(key, value, parseBool)
		case "keep":
			keep, err = parseNode(key, value, parseBool)
		case "ttl":
			options.TTL, err = parseNode(key, value, parseDuration)
			if options.TTL%time.Second != 0 {
				err = errorAt(value, "ttl: give whole seconds or more, such as 30d")
			}
		case "drop":
			options.Drop, err = decodeDrop(value)
		case "cluster":
			options.Cluster, err = parseNode(key, value, parseCluster)
		case "engine":
			options.Engine, err = decodeEngine(value)
		default:
			options.Names = map[string]string{}
			err = eachKey(value, builtin.Names, func(key string, name *yaml.Node) (err error) {
				options.Names[key], err = parseNode(key, name, parseBuiltinName)
				return err
			})
		}
		return err
	})
	return options, keep, err
}

func parseTableName(text string) (string, error) {
	if database, name, ok := strings.Cut(text, "."); ok && (database == "" || name == "") {
		return "", fmt.Errorf("%s is neither a name nor database.name", quote(text))
	}
	return text, nil
}

// parseBuiltinName refuses quotes, which would become part of the name of the table that we create.
func parseBuiltinName(text string) (string, error) {
	if strings.ContainsAny(text, "`\"'") {
		return "", fmt.Errorf("write %s without SQL's quotes", quote(text))
	}
	return parseTableName(text)
}

// parseCluster takes the name out of the quotes that it has in SQL, where '{cluster}' is common.
func parseCluster(text string) (string, error) { return sqltext.Unquote(text), nil }

// decodeEngine reads an engine as SQL has it, or as the Collector's name and params.
func decodeEngine(node *yaml.Node) (engine builtin.Engine, err error) {
	parts := map[string]string{}
	if resolve(node).Kind == yaml.MappingNode {
		err = eachKey(node, []string{"name", "params"}, func(key string, value *yaml.Node) (err error) {
			parts[key], err = parseNode(key, value, verbatim)
			return err
		})
	} else {
		parts["name"], err = parseNode("engine", node, verbatim)
	}
	name, params := parts["name"], parts["params"]
	switch {
	case err != nil || name+params == "":
		return engine, err
	case params == "":
		engine, err = builtin.ParseEngine(name)
	default:
		engine, err = builtin.NewEngine(name, params)
	}
	if err != nil {
		return engine, errorAt(node, "engine: %w", err)
	}
	return engine, nil
}

var keyAsSource = regexp.MustCompile(`^(resource|scope|span(\.events|\.links)?|log|point(\.exemplars)?|profile|sample)\.attributes[.\[]|^attributes\[`)

func decodeDrop(node *yaml.Node) (keys []string, err error) {
	for _, element := range sequence(node) {
		key, err := parseNode("drop", element, verbatim)
		if err != nil {
			return nil, err
		}
		// Each of these slips would drop nothing, in silence. A key with a space takes quotes.
		quoted := resolve(element).Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
		if strings.ContainsAny(strings.TrimSuffix(key, "*"), "*,") || !quoted && strings.ContainsAny(key, " \n") {
			return nil, errorAt(element, "drop: %s is not one key; write a list such as [user.email, http.request.header.*]", quote(key))
		}
		if keyAsSource.MatchString(key) {
			return nil, errorAt(element, "drop: %s is a source; write the key alone, such as user.email", quote(key))
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func decodeMapping(node *yaml.Node) (m mapping.Mapping, err error) {
	var columns *yaml.Node
	err = eachKey(node, []string{"table", "signal", "types", "drop", "columns"}, func(key string, value *yaml.Node) (err error) {
		switch key {
		case "table":
			m.Table, err = parseNode(key, value, parseTableName)
		case "signal":
			var signal string
			signal, err = choose(value, key, []string{string(protocol.Traces), string(protocol.Logs), string(protocol.Metrics), string(protocol.Profiles)})
			m.Signal = protocol.Signal(signal)
		case "types":
			for _, element := range sequence(value) {
				metricType, err := choose(resolve(element), "metric type", reader.MetricTypes)
				if err != nil {
					return err
				}
				m.Types = append(m.Types, metricType)
			}
		case "drop":
			m.Drop, err = decodeDrop(value)
		default:
			columns = value
		}
		return err
	})
	if err == nil && m.Signal != "" {
		m.Columns, err = decodeColumns(m.Signal, columns)
	}
	switch {
	case err != nil:
	case m.Table == "" || len(m.Columns) == 0:
		err = errorAt(node, "a mapping needs table, signal and columns")
	case len(m.Types) > 0 && m.Signal != protocol.Metrics:
		err = errorAt(node, "types is for metrics only")
	}
	return m, err
}

func decodeColumns(signal protocol.Signal, node *yaml.Node) (columns []mapping.Pair, err error) {
	pairs, err := entries(node)
	if err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		name := "column " + pair.key.Value
		// A list is the first of its sources that is present.
		var sources []string
		for _, element := range sequence(pair.value) {
			source, err := parseNode(name, element, func(text string) (string, error) {
				_, err := expr.ParseSource(signal, text)
				return text, err
			})
			if err != nil {
				return nil, err
			}
			sources = append(sources, source)
		}
		source := strings.Join(sources, ", ")
		if len(sources) > 1 {
			source = "first(" + source + ")"
		}
		if _, err := expr.ParseSource(signal, source); err != nil {
			return nil, errorAt(pair.key, "%s: %w", name, err)
		}
		columns = append(columns, mapping.Pair{Column: pair.key.Value, Source: source})
	}
	return columns, nil
}
