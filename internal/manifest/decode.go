// Package manifest reads Kubernetes objects from files as people save them.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on one file.
const (
	MaxBytes = 64 << 20
	MaxDepth = 200
	// maxAliasBytes bounds what YAML aliases may add.
	maxAliasBytes = 8 << 20
)

// Object is somebody's resource, of any kind.
type Object = map[string]any

// Decode returns the objects of a YAML or JSON stream, with lists unpacked. Documents that are no
// Kubernetes objects are counted in others.
func Decode(input io.Reader) (objects []Object, others int, err error) {
	raw, err := io.ReadAll(io.LimitReader(input, MaxBytes+1))
	if err != nil {
		return nil, 0, err
	}
	if len(raw) > MaxBytes {
		return nil, 0, fmt.Errorf("it is larger than the limit of %d MiB; split it, by namespace for example", MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, 0, errors.New("it is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8")
	}
	documents, err := decodeJSON(text)
	if err != nil && !errors.Is(err, errTooDeep) {
		documents, err = decodeYAML(text) // Its flow style begins as JSON does.
	}
	for _, document := range documents {
		objects, others = unpack(document, "", "", objects, others)
	}
	return objects, others, err
}

// unpack gives the items of a typed list, as the API server sends it, their kind.
func unpack(document any, apiVersion, kind string, objects []Object, others int) ([]Object, int) {
	items, isList := document.([]any)
	object, isObject := document.(Object)
	if isObject {
		if own, named := object["kind"].(string); named {
			kind = own
			apiVersion, _ = object["apiVersion"].(string)
		}
		var hasItems bool
		items, hasItems = object["items"].([]any)
		kind, isList = strings.CutSuffix(kind, "List")
		isList = isList || hasItems
	}
	switch {
	case isList:
		for _, item := range items {
			objects, others = unpack(item, apiVersion, kind, objects, others)
		}
	case isObject && kind != "":
		object["apiVersion"], object["kind"] = apiVersion, kind
		objects = append(objects, object)
	case document != nil:
		others++
	}
	return objects, others
}

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep, which no Kubernetes object is", MaxDepth)

func decodeJSON(text []byte) (documents []any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for {
		var document any
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"), deeperThan(document, MaxDepth):
			return nil, errTooDeep
		case err != nil:
			return nil, err
		}
		documents = append(documents, document)
	}
}

func deeperThan(value any, levels int) bool {
	switch typed := value.(type) {
	case []any:
		return levels == 0 || slices.ContainsFunc(typed, func(item any) bool { return deeperThan(item, levels-1) })
	case Object:
		return deeperThan(slices.Collect(maps.Values(typed)), levels)
	default:
		return false
	}
}

func decodeYAML(text []byte) (documents []any, err error) {
	decoder, converter := yaml.NewDecoder(bytes.NewReader(text)), &converter{}
	for {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
			return nil, errTooDeep
		case err != nil && bytes.Contains(text, []byte("{{")):
			return nil, fmt.Errorf("it is not YAML or JSON (%w); if it is a chart's template, pipe helm template into scan -f -", err)
		case err != nil:
			return nil, fmt.Errorf("it is not YAML or JSON (%w); correct it, or save it again with kubectl get -o yaml", err)
		}
		document, err := converter.value(node.Content[0], 0, false)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}
