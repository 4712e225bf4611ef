package flat

// Layout says what each slot of a table holds, in one letter a slot:
//
//	b i l   a scalar of 1, 4 or 8 bytes
//	B H I L a vector of scalars of 1, 2, 4 or 8 bytes
//	D       a vector of bulk data, aligned to 16 bytes
//	s S     a string, a vector of strings
//	t T     a table, a vector of tables
//	u       a member of a union, whose tag is in the slot before
//	p       the 64-bit position in the file of the table's D, if that lies outside the flatbuffer;
//	        its size is in the slot after
//
// Layouts must not form a cycle, since they bound the depth of a document.
type Layout struct {
	// Name is for error messages.
	Name  string
	Slots string
	// Tables gives the layout for each t and T, by slot.
	Tables map[int]*Layout
	// Unions gives the layouts for each u, by slot and then by tag.
	Unions map[int]Union
}

// Union gives the layouts of a union's members by tag. A member that it lacks has no known fields.
type Union map[uint8]*Layout

// Leaves returns the union of tables that have the given slots, none of which holds a table.
func Leaves(name string, slots map[uint8]string) Union {
	union := make(Union, len(slots))
	for tag, letters := range slots {
		union[tag] = &Layout{Name: name, Slots: letters}
	}
	return union
}

const dataAlign = 16

// kind is a letter of a [Layout].
type kind byte

func (l *Layout) kind(slot int) kind { return kind(l.Slots[slot]) }

func (k kind) scalar() bool { return k == 'b' || k == 'i' || k == 'l' || k == 'p' }

func (k kind) holdsTables() bool { return k == 't' || k == 'T' || k == 'u' }

// width is the size of the field within its table.
func (k kind) width() int {
	switch k {
	case 'b':
		return 1
	case 'l', 'p':
		return 8
	}
	return wordSize
}

func (k kind) elementSize() int {
	switch k {
	case 'B', 'D', 's':
		return 1
	case 'H':
		return 2
	case 'L':
		return 8
	}
	return wordSize
}
