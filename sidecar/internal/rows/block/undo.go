package block

// These are for a builder whose columns are all at RowLevel and share no offsets.

// UndoRow takes back the values that have been put since the last EndRow.
func (b *Builder) UndoRow() {
	for _, root := range b.layout.roots {
		b.keep(root, b.rows)
	}
}

// keep cuts a node down to its first values.
func (b *Builder) keep(n *Node, count int) {
	s := &b.Streams[n.Stream]
	switch n.Form {
	case Fixed:
		s.data = s.data[:count*n.width()]
	case Strings:
		s.words = s.words[:count+1]
		s.data = s.data[:s.words[count]]
	case Offsets:
		s.words = s.words[:count+1]
		count = int(s.words[count])
	case LowCardinality:
		s.words = s.words[:count]
	}
	for _, element := range n.Elements {
		b.keep(element, count)
	}
}

// Last returns the bytes that stand for the last value of a node that is not Offsets. It is nil for a LowCardinality NULL.
func (b *Builder) Last(n *Node) []byte {
	s := &b.Streams[n.Stream]
	switch n.Form {
	case Strings:
		return s.data[s.words[len(s.words)-2]:]
	case LowCardinality:
		if id := s.words[len(s.words)-1]; id != 0 {
			return b.dictionary.entry(id)
		}
		return nil
	default:
		return s.data[len(s.data)-n.width():]
	}
}

// LastCount returns the number of elements in the last value of an Offsets node.
func (b *Builder) LastCount(n *Node) int {
	words := b.Streams[n.Stream].words
	return int(words[len(words)-1] - words[len(words)-2])
}
