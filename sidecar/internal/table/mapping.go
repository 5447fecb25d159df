package table

// A Mapping says what fills the columns of one table.
type Mapping struct {
	Table string
}
