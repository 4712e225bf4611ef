package dataset

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/hone/hone/internal/npz"
)

func openText(text, labelColumn string) (Source, error) {
	var s settings
	LabelColumn(labelColumn)(&s)
	return s.readTable("", io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

type savedTable struct{ text, labelColumn, note string }

// savedTables are the ways to save one table.
func savedTables() map[string]savedTable {
	const clean = "a,b,label\n1.5,-2,on\n1234.5,0.25,café\n3,4,on\n"
	_, body, _ := strings.Cut(clean, "\n")
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, _ := encoder.String(strings.ReplaceAll(clean, ",", "\t"))
	return map[string]savedTable{
		"clean":             {text: clean},
		"by name":           {strings.Replace(clean, "label", "State", 1), "state", ""},
		"by number":         {body, "3", ""},
		"from the end":      {body, "-1", ""},
		"label first":       {"on,1.5,-2\ncafé,1234.5,.25\non,3,4", "1", ""},
		"column zero":       {"on,1.5,-2\ncafé,1234.5,.25\non,3,4", "0", ""},
		"BOM and CRLF":      {text: "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")},
		"CR":                {text: strings.ReplaceAll(clean, "\n", "\r")},
		"UTF-16 tabs":       {text: utf16},
		"spaces":            {text: strings.ReplaceAll(clean, ",", "   ")},
		"padded":            {text: strings.ReplaceAll(clean, ",", " , ")},
		"decimal commas":    {text: "a;b;label\n1,5;-2;on\n1.234,5;0,25;café\n3;4;on\n"},
		"quoted commas":     {text: "a,b,label\n\"1,5\",-2,on\n\"1234,5\",\"0,25\",café\n3,4,on\n"},
		"thousands":         {text: "a,b,label\n1.5,−2,on\n\"1,234.5\",2.5E-1,cafe\u0301\n3,4,on\n"},
		"margins":           {text: ",,,,\n,a,b,label,\n,1.5,-2,on,\n\n,,,,\n,1234.5,0.25,café,\n,3,4,on,\n"},
		"numpy":             {text: "# " + clean},
		"numbered columns":  {text: "400,410,label\n" + body},
		"pandas, unnamed":   {"0,1,2\n" + body, "3", ""},
		"title":             {text: "Pump 3, hall 2\nExported,2024\n\n" + clean, note: "skipped line 2"},
		"title, no header":  {"Pump \"three\"\n" + body, "3", "skipped line 1"},
		"units":             {text: "a,b,label\nV,mA,\n" + body, note: "skipped line 2"},
		"units with a dash": {text: "a,b,label\nV,-,-\n" + body, note: "skipped line 2"},
		"joined":            {text: strings.Replace(clean, "3,4", "\ufeffa,b,label\n3,4", 1), note: "skipped line 4"},
		"pandas index": {
			text: ",a,b,label\n0,1.5,-2,on\n1,1234.5,0.25,café\n2,3,4,on\n",
			note: "an index or no numbers: 1",
		},
		"file names": {
			text: "file,a,b,label\n1.jpg,1.5,-2,on\nS2,1234.5,0.25,café\n3.jpg,3,4,on\n",
			note: `1 ("file")`,
		},
		"text columns": {
			text: "time;a;b;label;remark\n10:00;1,5;-2;on\n10:01;1234,5;0,25;café;odd, this\n10:02;3;4;on\n",
			note: `1 ("time"), 5 ("remark")`,
		},
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for name, c := range savedTables() {
		t.Run(name, func(t *testing.T) {
			source, err := Open(writeFile(t, "table", []byte(c.text)), LabelColumn(c.labelColumn))
			require.NoError(t, err)
			defer source.Close()
			var columns []string
			if strings.Contains(c.text, "b") && !strings.HasPrefix(c.text, "400") { // it has a header of names
				columns = []string{"a", "b"}
			}
			require.Equal(t, []Field{
				{Name: "x", Shape: []int{2}, Type: "float32", Columns: columns},
				{Name: "y", Integer: true, Type: "int32", Classes: []string{"café", "on"}},
			}, source.Fields())
			require.Equal(t, []float32{1.5, -2, 1234.5, 0.25, 3, 4}, readAll(t, source, 0))
			require.Equal(t, []float32{1, 0, 1}, readAll(t, source, 1))
			requireNote(t, source, c.note)
		})
	}
}

// requireNote checks that some note contains want, or that there is none if want is empty.
func requireNote(t *testing.T, source Source, want string) {
	t.Helper()
	all := strings.Join(source.(Noted).Notes(), "\n")
	require.Contains(t, all, want)
	require.Equal(t, want == "", all == "", all)
}

func TestKindsOfLabel(t *testing.T) {
	named := func(classes ...string) Field { return Field{Integer: true, Type: "int32", Classes: classes} }
	for text, want := range map[string]struct {
		field  Field
		values []float32
		note   string
	}{
		"1,10\n2,2.0":      {Field{Integer: true, Type: "int32"}, []float32{10, 2}, ""},
		"1,10\n2,2.5":      {Field{Type: "float32"}, []float32{10, 2.5}, ""},
		"a;b\n1;1,250":     {Field{Type: "float32"}, []float32{1.25}, ""},
		"1,9\n2,10\n3,any": {named("10", "9", "any"), []float32{1, 0, 2}, "line 3"},
		"True,a\nFalse,A":  {named("A", "a"), []float32{1, 0}, "look alike"},
	} {
		source, err := openText(text, "2")
		require.NoError(t, err, text)
		want.field.Name = "y"
		require.Equal(t, want.field, source.Fields()[1])
		require.Equal(t, want.values, readAll(t, source, 1))
		requireNote(t, source, want.note)
	}
	source, err := openText("0,1,2\n3,4,5", "")
	require.NoError(t, err)
	require.Len(t, source.Fields(), 1)
	require.Equal(t, ramp(6, 0, 6), readAll(t, source, 0))
}

func TestTablesThatAreRefused(t *testing.T) {
	for want, c := range map[string]savedTable{
		`line 3, column 2 ("b"): "NaN" is not a finite`:   {text: "a,b\n1,2\n3,NaN"},
		`line 1, column 1: "1e39" is not a finite`:        {text: "1e39,2"},
		`line 1, column 2: "x" is not a number`:           {text: "1,x,3\n1,2,3\n1,2,3"},
		`line 1, column 1: "NA" is a missing value`:       {text: "NA,NA\n1,2\n1,2"},
		`line 2, column 2 ("b"): "NA" is a missing`:       {text: "a,b\n1,NA\n2,NA"},
		`line 1, column 2: "(2.5)" is not a number`:       {text: "1,(2.5)\n1,3%"},
		`line 1, column 3: "" is a missing value`:         {text: "1,2\n1,2,3\n1,2,3"},
		`line 3, column 2 ("label"): "" is a missing`:     {text: "a,label\n1,on\n2,"},
		`line 3 has values in 1 columns, not 2: "end"`:    {text: "1,2\n1,2\nend"},
		`line 3 has values in 3 columns, not 2`:           {text: "1,2\n1,2\n1,2,3"},
		`"1.5" does not have the decimal mark`:            {text: "1,5;2,5\n1.5;2"},
		`"1,234" may have a decimal mark or a thousands`:  {text: "1,234\t2\n1\t2"},
		`line 2, "on", is a name, but that on line 1`:     {"1,2.5\n1,on", "2", ""},
		`a quote may be left open`:                        {"1,on\n2,\"off\n3,on", "2", ""},
		`the header: "\xb0C" is not in UTF-8`:             {text: "a,\xb0C\n1,2"},
		`"10:15:01.000 -> ", the timestamp that a serial`: {text: "10:15:01.000 -> 1,2"},
		`is not in UTF-8`:                                 {"1,caf\xe9", "2", ""},
		`no column is named "c"; the header is "a, b"`:    {"a,b\n1,2", "c", ""},
		`there is no header`:                              {"1,2", "c", ""},
		`no column 3 for the labels`:                      {"1,2", "3", ""},
		`two columns are named "label"`:                   {text: "a,label,Label\n1,2,3"},
		`no columns of numbers`:                           {text: "label\n1"},
		`no rows of numbers`:                              {text: "a,b\n"},
		`over the limit of 4 MiB`:                         {text: strings.Repeat("1", 5<<20)},
		`or 262144 columns`:                               {text: strings.Repeat("1\t", 1<<19)},
	} {
		_, err := openText(c.text, c.labelColumn)
		assert.ErrorContains(t, err, want)
	}
}

func TestLargeTableStaysOutOfMemory(t *testing.T) {
	const rows, width = 20_000, 30
	var text bytes.Buffer
	text.WriteString("A title\n\n")
	values := ramp(rows*width, -9, 101)
	for row := range rows {
		fmt.Fprintf(&text, "%s c%d\n", strings.Trim(fmt.Sprint(values[row*width:][:width]), "[]"), 2-row%3)
	}
	source, err := openText(text.String(), "-1")
	require.NoError(t, err)
	defer source.Close()
	require.NotNil(t, source.(*csvSource).scratch.file)
	require.True(t, assert.ObjectsAreEqual(npz.Bytes(values), npz.Bytes(readAll(t, source, 0))))
	require.Equal(t, []float32{0, 2, 1}, readAll(t, source, 1)[rows-3:])
	require.Equal(t, "line 20002", source.(Named).Name(rows-1))
	dst := make([]float32, width)
	require.Zero(t, testing.AllocsPerRun(100, func() { _ = source.Read(0, rows-1, dst) }))
}

func FuzzCSV(f *testing.F) {
	for _, c := range savedTables() {
		f.Add(c.text, c.labelColumn)
	}
	f.Fuzz(func(t *testing.T, text, labelColumn string) {
		source, err := openText(text, labelColumn)
		if err != nil {
			return
		}
		defer source.Close()
		for i := range source.Fields() {
			require.NotEmpty(t, readAll(t, source, i))
		}
	})
}
