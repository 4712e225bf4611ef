package schema

// Layout describes one kind of FlatBuffers table. Layouts form no cycle, and so bound the depth of a file.
type Layout struct {
	Name string
	// Fields is indexed by slot.
	Fields []Field
}

// Field describes one slot of a table.
type Field struct {
	Name string
	Kind Kind
	// Default is an Int's or a Bool's value where the file has none. The other kinds default to zero.
	Default int32
	// Enum names the values of a Choice.
	Enum Enum
	// Of is the layout of a Table, or of each of Tables.
	Of *Layout
	// Members has the layouts that a Member can have.
	Members Union
}

// Union gives the layouts of a union's members by tag. A member that it lacks has no known fields.
type Union map[uint8]*Layout

// Kind is how a field is stored.
type Kind uint8

// The kinds of field.
const (
	Int    Kind = iota // an integer of 4 bytes
	Float              // float32
	Bool               // one byte
	Choice             // one byte, a value of the field's Enum
	Ints               // a vector of integers of 4 bytes
	Floats             // a vector of float32
	Text               // a string
	Byte               // one byte, such as a union's tag
	Long               // an integer of 8 bytes
	Bytes              // a vector of bytes
	Shorts             // a vector of integers of 2 bytes
	Longs              // a vector of integers of 8 bytes
	Data               // a vector of bytes that is aligned to BufferAlignment
	Texts              // a vector of strings
	Table              // a table
	Tables             // a vector of tables
	Member             // a union's table, whose tag is in the slot before
	// Position is a Long that locates the table's Data in the file, if that lies outside the flatbuffer. The size of
	// the data is in the slot after.
	Position
)

// NewLayout returns the layout that has the given fields, in the order of their slots.
//
//go:noinline
func NewLayout(name string, fields ...Field) *Layout { return &Layout{Name: name, Fields: fields} }

// Named returns a field of the kind.
func (k Kind) Named(name string) Field { return Field{Name: name, Kind: k} }
