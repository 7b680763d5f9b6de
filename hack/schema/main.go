// Command schema rewrites the definition "settings" in the chart's values.schema.json from the CRD of RolloutGuard.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const path = "charts/rollout-guardian/values.schema.json"

// schema is the part of JSON Schema that the settings need.
type schema struct {
	Ref                  string                 `json:"$ref,omitempty"`
	Comment              string                 `json:"$comment,omitempty"`
	Type                 string                 `json:"type,omitempty"`
	Enum                 []apiextensionsv1.JSON `json:"enum,omitempty"`
	Minimum              *float64               `json:"minimum,omitempty"`
	Maximum              *float64               `json:"maximum,omitempty"`
	MaxItems             *int64                 `json:"maxItems,omitempty"`
	Items                *schema                `json:"items,omitempty"`
	AdditionalProperties *bool                  `json:"additionalProperties,omitempty"`
	Properties           map[string]schema      `json:"properties,omitempty"`
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "schema:", err)
		os.Exit(1)
	}
}

func run() error {
	var crd apiextensionsv1.CustomResourceDefinition
	definition, err := os.ReadFile("config/crd/bases/rollout-guardian.io_rolloutguards.yaml")
	if err := errors.Join(err, yaml.Unmarshal(definition, &crd)); err != nil {
		return err
	}
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	settings := convert(&spec, spec.Properties["stuckAfter"].XValidations)
	settings.Comment = "Written by make generate. Edit api/v1alpha1/settings.go."

	generated, marshalErr := json.MarshalIndent(settings, "    ", "  ")
	text, readErr := os.ReadFile(path)
	if err := errors.Join(marshalErr, readErr); err != nil {
		return err
	}
	place := regexp.MustCompile(`(?ms)^    "settings": (\{.*?^    \})`).FindSubmatchIndex(text)
	if place == nil {
		return fmt.Errorf(`%s has no definition "settings"; add one that is indented by four spaces`, path)
	}
	return os.WriteFile(path, slices.Concat(text[:place[2]], generated, text[place[3]:]), 0o600)
}

// convert leaves out the fields that only a guard can set. It knows a duration by its rules.
func convert(field *apiextensionsv1.JSONSchemaProps, ofADuration apiextensionsv1.ValidationRules) schema {
	converted := schema{Type: field.Type, Enum: field.Enum, Minimum: field.Minimum, Maximum: field.Maximum, MaxItems: field.MaxItems}
	switch {
	case reflect.DeepEqual(field.XValidations, ofADuration):
		return schema{Ref: "#/definitions/duration"}
	case field.Items != nil:
		converted.Items = &schema{Ref: "#/definitions/window"} // The only list. Its rules are in CEL, so the chart has its own.
	case field.Properties != nil:
		converted.AdditionalProperties, converted.Properties = new(false), map[string]schema{}
	}
	for name := range field.Properties {
		if !slices.Contains([]string{"targetRef", "suspend", "lockRef", "releaseName", "pruneSecrets"}, name) {
			converted.Properties[name] = convert(new(field.Properties[name]), ofADuration)
		}
	}
	return converted
}
