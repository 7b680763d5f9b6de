package manifest

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// converter turns YAML into what kubectl would send. The library's own conversion bounds neither
// what aliases add in bytes nor tells two dumps that were pasted together from one.
type converter struct {
	aliasBytes int
}

func (c *converter) value(node *yaml.Node, depth int, aliased bool) (any, error) {
	const overhead = 16
	if aliased {
		c.aliasBytes += len(node.Value) + overhead
	}
	switch {
	case c.aliasBytes > maxAliasBytes:
		return nil, fmt.Errorf("its YAML aliases expand to more than the limit of %d MiB; write the values out", maxAliasBytes>>20)
	case depth > MaxDepth:
		return nil, errTooDeep
	case node.Kind == yaml.AliasNode:
		return c.value(node.Alias, depth+1, true)
	case node.Kind == yaml.MappingNode:
		return c.mapping(node, depth, aliased)
	case node.Kind == yaml.ScalarNode:
		return scalar(node)
	}
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = c.value(child, depth+1, aliased); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node, depth int, aliased bool) (any, error) {
	own, merged := map[string]any{}, map[string]any{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if aliased {
			c.aliasBytes += len(key.Value)
		}
		value, err := c.value(node.Content[i+1], depth+1, aliased)
		_, repeated := own[key.Value]
		switch {
		case err != nil:
			return nil, err
		case repeated && depth == 0: // Further down, charts often repeat a label, and kubectl takes the last.
			return nil, fmt.Errorf("line %d has %.64q a second time; put a line with --- between two documents", key.Line, key.Value)
		case key.Tag == "!!merge":
			merge(merged, value)
		default:
			own[key.Value] = value
		}
	}
	if len(merged) == 0 {
		return own, nil
	}
	maps.Copy(merged, own)
	return merged, nil
}

// merge lets the earlier of several mappings win, as YAML does.
func merge(into map[string]any, value any) {
	switch typed := value.(type) {
	case map[string]any:
		maps.Copy(into, typed)
	case []any:
		for _, item := range slices.Backward(typed) {
			merge(into, item)
		}
	}
}

func scalar(node *yaml.Node) (value any, err error) {
	switch node.Tag {
	case "!!null", "!!bool", "!!int", "!!float":
		err = node.Decode(&value)
		return value, err
	}
	// Kubernetes reads YAML 1.1, in which these are booleans too.
	if truth, isBool := map[string]bool{"yes": true, "on": true, "no": false, "off": false}[node.Value]; isBool && node.Style == 0 {
		return truth, nil
	}
	return node.Value, nil
}
