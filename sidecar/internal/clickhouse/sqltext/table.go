package sqltext

// A TableName has an empty Database when it lies in the connection's.
type TableName struct{ Database, Table string }

// ParseTableName reads `name` or `database.name`. A part that holds a dot needs quotes.
func ParseTableName(text string) TableName {
	if database, table, found := Cut(text, "."); found && database != "" {
		return TableName{Unquote(database), Unquote(table)}
	}
	return TableName{Table: Unquote(text)}
}

// In returns the name with a database filled in, unless it has one.
func (n TableName) In(database string) TableName {
	if n.Database == "" {
		n.Database = database
	}
	return n
}

// String returns the name as SQL.
func (n TableName) String() string {
	if n.Database == "" {
		return QuoteName(n.Table)
	}
	return QuoteName(n.Database) + "." + QuoteName(n.Table)
}
