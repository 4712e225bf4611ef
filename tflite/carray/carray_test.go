package carray

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

var model = []byte("\x1c\x00\x00\x00TFL3\x80\xff")

const numbers = "0x1c, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33, 0x80, 0xff"

func TestFormsOfArrays(t *testing.T) {
	xxd := "unsigned char m_tflite[] = {\n  " + numbers + "\n};\nunsigned int m_tflite_len = 10;\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(xxd)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"xxd":            xxd,
		"xxd of a pipe":  "  " + numbers + "\n",
		"PowerShell":     utf16,
		"Notepad":        "\ufeff" + strings.ReplaceAll(xxd, "\n", "\r\n"),
		"Latin-1":        "// mod\xe8le\n#warning don't edit\n" + xxd,
		"TFLite Micro":   "#include \"m.h\"\nalignas(16) const unsigned char g[] = {" + numbers + ",};",
		"an attribute":   "const uint8_t g[10] PROGMEM __attribute__((aligned(4))) =\n{" + numbers + "};",
		"decimal":        "byte m[] = {28,0,0,0,84,70,76,51,128,255};",
		"signed":         "const int8_t m[] = {28, 0, 0, 0, 84, 70, 76, 51, -128, -1};",
		"suffixes":       "m[] = {0x1CU, 0x0u, 00, 0, /* 4 */ 0X54, 0x46, 0x4C, 0x33, // TFL3\n 0x80, 0xFFu};",
		"a macro":        "#define MODEL { \\\n" + numbers + " \\\n}\n",
		"other arrays":   "float mean[] = {-1.5, 2e3};\nint size[] = {96, 300, 3};\nchar *s[] = {\"}\"};\n" + xxd,
		"an old version": "/*\n" + xxd + "*/\n// {" + numbers + "}\n" + xxd,
	} {
		got, frame, err := Parse([]byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, model, got, name)

		longer := slices.Concat(got, make([]byte, 30))
		got, _, err = Parse(frame.Fill(longer))
		require.NoError(t, err, name)
		assert.Equal(t, longer, got, name)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                   "holds no array",
		"extern const unsigned char g_model[];":              "open the file that defines it",
		"m[] = {" + numbers + ", 0x0":                        "cut short",
		"m[] = {" + numbers + ",\n ... };":                   `line 2: the model's array has "."`,
		"m[] = {" + numbers + ", 0x100};":                    `has "0x100"`,
		"m[] = {" + numbers + "\n0x00};":                     `has "0x00"`,
		"a[] = {" + numbers + "};\nb[] = {" + numbers + "};": "more than one model, at lines 1 and 2",
	} {
		_, _, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAFrameKeepsItsTextAndTakesTheNewLength(t *testing.T) {
	const text = "// 10 epochs\r\n#define LEN %s\r\nconst uint8_t m[%s] = {%s};\r\n" +
		"int m_len = %su, arena = 100, sound[] = {10, 10, -10};\r\n"
	_, frame, err := Parse(fmt.Appendf(nil, text, "0xa", "10", numbers, "10"))
	require.NoError(t, err)
	want := fmt.Sprintf(text, "13", "13", numbers+", 0x01, 0x02,\r\n  0x03", "13")
	require.Equal(t, want, string(frame.Fill([]byte(string(model)+"\x01\x02\x03"))))
}

func TestNamesOfArrays(t *testing.T) {
	for path, want := range map[string]string{
		"src/model.h": "g_model", "2 Wake-Word.v1.cc": "g_2_wake_word_v1", "模型.h": "g_model",
	} {
		assert.Contains(t, string(NewFrame(path).Fill(model)), "const int "+want+"_len = 10;")
	}
}

func TestNewFilesCompile(t *testing.T) {
	if _, err := exec.LookPath("c++"); err != nil || testing.Short() {
		t.Skip("needs a C and C++ compiler")
	}
	const (
		declarations = "extern const unsigned char g_model[];\nextern const int g_model_len;\n"
		program      = "int main(void) { return g_model_len != 10 || g_model[9] != 255 || (long)g_model % 16; }\n"
	)
	for _, c := range []struct{ compiler, main, start, model string }{
		{"cc", "main.c", "#include \"model.h\"\n", "model.h"},
		{"c++", "main.cc", "#include \"model.h\"\n", "model.h"},
		{"cc", "main.c", declarations, "model.c"},
		{"c++", "main.cc", declarations, "model.cc"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.model), NewFrame(c.model).Fill(model), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.main), []byte(c.start+program), 0o600))
		build := exec.Command(c.compiler, "-Wall", "-Werror", "-o", "main.exe", c.main)
		if c.start == declarations {
			build.Args = append(build.Args, c.model)
		}
		build.Dir = dir
		text, err := build.CombinedOutput()
		require.NoError(t, err, "%s", text)
		require.NoError(t, exec.Command(filepath.Join(dir, "main.exe")).Run(), c)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(NewFrame("model.h").Fill(model))
	f.Fuzz(func(_ *testing.T, text []byte) {
		if found, frame, err := Parse(text); err == nil {
			frame.Fill(found)
		}
	})
}
