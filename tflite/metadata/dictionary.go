package metadata

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// dictionary is the text in which a YOLO's exporter describes the model: JSON, or the repr of a Python dict. Its key
// "names" has the classes, as a list or by their numbers.
type dictionary struct {
	// before and after are the text around that value.
	before, after  string
	names          []string
	isJSON, isList bool
}

// parseDictionary returns nil for any other text.
func parseDictionary(text string) *dictionary {
	s := scanner{rest: text}
	if s.next() != "{" {
		return nil
	}
	d := &dictionary{isJSON: json.Valid([]byte(text))}
	for depth := 1; depth > 0; {
		switch token := s.next(); token {
		case "":
			return nil
		case "{", "[", "(":
			depth++
		case "}", "]", ")":
			depth--
		case `"names"`, `'names'`:
			if depth == 1 && s.next() == ":" {
				s.skipSpace()
				d.before = strings.TrimSuffix(text, s.rest)
				return d.readNames(&s)
			}
		}
	}
	return nil
}

// readNames reads the value that comes next. It returns nil unless that names each class from 0 on, once.
func (d *dictionary) readNames(s *scanner) *dictionary {
	closer, opens := map[string]string{"[": "]", "{": "}"}[s.next()]
	if !opens {
		return nil
	}
	d.isList = closer == "]"
	byNumber := map[string]string{}
	for token := s.next(); token != closer; token = s.next() {
		if token == "," {
			continue
		}
		key := strconv.Itoa(len(byNumber))
		if !d.isList {
			key = strings.Trim(token, `"'`)
			s.next() // the colon
			token = s.next()
		}
		name, ok := d.unquote(token)
		if !ok {
			return nil
		}
		byNumber[key] = name
	}
	for class := range len(byNumber) {
		name, found := byNumber[strconv.Itoa(class)]
		if !found {
			return nil
		}
		d.names = append(d.names, name)
	}
	d.after = s.rest
	return d
}

// with returns the text with other names.
func (d *dictionary) with(names []string) string {
	entries := make([]string, len(names))
	for class, name := range names {
		switch {
		case d.isList:
			entries[class] = d.quote(name)
		case d.isJSON:
			entries[class] = fmt.Sprintf(`"%d": %s`, class, d.quote(name))
		default:
			entries[class] = fmt.Sprintf("%d: %s", class, d.quote(name))
		}
	}
	if d.isList {
		return d.before + "[" + strings.Join(entries, ", ") + "]" + d.after
	}
	return d.before + "{" + strings.Join(entries, ", ") + "}" + d.after
}

// quote writes a name as JSON or as Python's repr does, since applications often pick the names out with a pattern.
func (d *dictionary) quote(name string) string {
	mark := '\''
	if d.isJSON || strings.Contains(name, "'") && !strings.Contains(name, `"`) {
		mark = '"'
	}
	var quoted strings.Builder
	for _, r := range name {
		switch {
		case r == mark || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsControl(r):
			fmt.Fprintf(&quoted, `\u%04x`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	return string(mark) + quoted.String() + string(mark)
}

// unquote reads a string. A number stands for its digits.
func (d *dictionary) unquote(token string) (name string, ok bool) {
	if _, err := strconv.Atoi(token); err == nil {
		return token, true
	}
	if len(token) < 2 || token[0] != '"' && token[0] != '\'' {
		return "", false
	}
	if d.isJSON {
		err := json.Unmarshal([]byte(token), &name)
		return name, err == nil
	}
	// Python's escapes are Go's, but for \xNN, which is a character.
	var text strings.Builder
	for rest := token[1 : len(token)-1]; rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, token[0])
		if err != nil {
			return "", false
		}
		text.WriteRune(r)
		rest = tail
	}
	return text.String(), true
}

// scanner cuts a dictionary into tokens.
type scanner struct{ rest string }

var tokenPattern = regexp.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+-]+|[^"'])`)

func (s *scanner) skipSpace() { s.rest = strings.TrimLeft(s.rest, " \t\r\n") }

// next returns a string with its quotes, a word, a number or one other character. It returns "" at the end, and for a
// string that never closes.
func (s *scanner) next() string {
	s.skipSpace()
	token := tokenPattern.FindString(s.rest)
	s.rest = s.rest[len(token):]
	return token
}
