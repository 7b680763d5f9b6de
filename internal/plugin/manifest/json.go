package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// beginsAsJSON reports whether the start of a file, or all of it, is a stream of JSON objects or arrays.
func beginsAsJSON(head []byte, whole bool) bool {
	if start := bytes.TrimSpace(head); !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return false
	}
	for decoder := json.NewDecoder(bytes.NewReader(head)); ; {
		if err := decoder.Decode(&json.RawMessage{}); err != nil {
			return errors.Is(err, io.EOF) || !whole && errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}

// jsonStream reads the items of a list one at a time.
type jsonStream struct {
	*parser
	*json.Decoder

	lines *lineCounter
}

func (p *parser) readJSON(input io.Reader) error {
	lines := &lineCounter{Reader: input, line: 1}
	s := jsonStream{parser: p, Decoder: json.NewDecoder(lines), lines: lines}
	for {
		token, err := s.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			err = s.malformed(err)
		case token == json.Delim('{'):
			err = s.object()
		case token == json.Delim('['):
			items := &list{parser: p, itemType: p.Assume}
			err = errors.Join(s.items(items), items.end(metav1.TypeMeta{}))
		default:
			p.others++
		}
		if err != nil {
			return err
		}
	}
}

func (s jsonStream) malformed(err error) error {
	var syntax *json.SyntaxError
	switch {
	case strings.Contains(err.Error(), "exceeded max depth"):
		return errTooDeep
	case errors.As(err, &syntax) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return fmt.Errorf("it is not JSON after line %d (%w); correct it, or save it again with kubectl get -o json", s.lines.at(s.InputOffset()), err)
	default:
		return err
	}
}

// value reads the next value, and returns it with its line.
func (s jsonStream) value() (value json.RawMessage, line int, err error) {
	if err := s.Decode(&value); err != nil {
		return nil, 0, s.malformed(err)
	}
	if nesting(value) >= MaxDepth {
		return nil, 0, errTooDeep
	}
	return value, s.lines.at(s.InputOffset() - int64(len(value))), nil
}

// object reads a top-level object, after its opening brace.
func (s jsonStream) object() error {
	document, fields := Document{Line: s.lines.at(s.InputOffset())}, map[string]json.RawMessage{}
	var items *list
	for s.More() {
		key, err := s.Token()
		if err != nil {
			return s.malformed(err)
		}
		if name := fmt.Sprint(key); name == "items" {
			items = &list{parser: s.parser, itemType: itemTypeOf(typeOf(fields))}
			err = s.itemsField(items)
		} else {
			fields[name], _, err = s.value()
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.Token(); err != nil {
		return s.malformed(err)
	}
	if document.TypeMeta, document.content = typeOf(fields), fields; items != nil {
		return items.end(document.TypeMeta)
	}
	return s.emit(document)
}

func (s jsonStream) itemsField(items *list) error {
	switch token, err := s.Token(); {
	case err != nil:
		return s.malformed(err)
	case token == json.Delim('{'):
		return errors.New("its items are not a list, so it is no list of Kubernetes objects")
	case token == json.Delim('['):
		return s.items(items)
	default:
		return nil
	}
}

// items reads an array, after its opening bracket.
func (s jsonStream) items(items *list) error {
	for s.More() {
		value, line, err := s.value()
		if err != nil {
			return err
		}
		var header struct {
			metav1.TypeMeta

			Items []json.RawMessage `json:"items"`
		}
		switch {
		case json.Unmarshal(value, &header) != nil:
			s.others++
		case header.Items != nil:
			err = s.readJSON(bytes.NewReader(value))
		default:
			err = items.add(Document{TypeMeta: header.TypeMeta, Line: line, content: value})
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.Token(); err != nil {
		return s.malformed(err)
	}
	return nil
}

func typeOf(fields map[string]json.RawMessage) (meta metav1.TypeMeta) {
	_, _ = json.Unmarshal(fields["apiVersion"], &meta.APIVersion), json.Unmarshal(fields["kind"], &meta.Kind) // Without them it is no object.
	return meta
}

// nesting returns the depth of valid JSON.
func nesting(value []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == '{' || c == '['):
			depth++
			deepest = max(deepest, depth)
		case !inString && (c == '}' || c == ']'):
			depth--
		}
	}
	return deepest
}

// lineCounter turns the offsets of a reader that reads ahead into line numbers.
type lineCounter struct {
	io.Reader

	read int64
	// ends are the offsets of the line ends that at has not passed yet.
	ends []int64
	line int
}

func (c *lineCounter) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	for i, b := range data[:n] {
		if b == '\n' {
			c.ends = append(c.ends, c.read+int64(i))
		}
	}
	c.read += int64(n)
	return n, err
}

// at must be given offsets in rising order.
func (c *lineCounter) at(offset int64) int {
	for len(c.ends) > 0 && c.ends[0] < offset {
		c.ends, c.line = c.ends[1:], c.line+1
	}
	return c.line
}
