package scan

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/json"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/config/crd"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/input"
)

// WarningInvalidGuard is the type of the warning about a guard in a folder that the API server would refuse.
const WarningInvalidGuard = "InvalidGuard"

// guardSchema checks a guard with the API server's own code.
type guardSchema struct {
	shape  *structural.Structural
	values validation.SchemaValidator
	rules  *cel.Validator
}

func newGuardSchema() (*guardSchema, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	var properties apiextensions.JSONSchemaProps
	if err := yaml.Unmarshal([]byte(crd.RolloutGuard()), &definition); err != nil {
		return nil, err
	}
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(definition.Spec.Versions[0].Schema.OpenAPIV3Schema, &properties, nil)
	delete(properties.Properties, "status") // It is not the user's, and its rules take long to compile.
	shape, shapeErr := structural.NewStructural(&properties)
	values, _, valuesErr := validation.NewSchemaValidator(&properties)
	if err := errors.Join(err, shapeErr, valuesErr); err != nil {
		return nil, err
	}
	return &guardSchema{shape: shape, values: values, rules: cel.NewValidator(shape, true, celconfig.PerCallLimit)}, nil
}

func (s *guardSchema) check(guard map[string]any) error {
	delete(guard, "status")
	if unknown := pruning.PruneWithOptions(guard, s.shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}); len(unknown) > 0 {
		return fmt.Errorf("unknown field %q", unknown[0])
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(guard, s.shape)
	problems := validation.ValidateCustomResource(nil, guard, s.values)
	if len(problems) == 0 {
		problems, _ = s.rules.Validate(context.Background(), nil, s.shape, guard, nil, celconfig.RuntimeCELCostBudget)
	}
	return problems.ToAggregate()
}

// checkGuard refuses a guard that the API server would. In a folder that also gives a warning, since
// a file that is only passed over would go unnoticed.
func (f *files) checkGuard(guard *v1alpha1.RolloutGuard, from input.Object) (err error) {
	if f.guardSchema == nil {
		if f.guardSchema, err = newGuardSchema(); err != nil {
			return err
		}
	}
	var raw looseObject
	if err := from.Into(&raw); err != nil {
		return err
	}
	if err := f.guardSchema.check(raw.fields); err != nil {
		err = fmt.Errorf("the API server would refuse RolloutGuard %s (%w); correct it", guard.Name, err)
		f.invalidGuards = append(f.invalidGuards, Workload{
			Namespace: guard.Namespace, Kind: guard.Spec.TargetRef.Kind, Name: guard.Spec.TargetRef.Name, File: from.File, Line: from.Line,
			Warnings: []Warning{{Type: WarningInvalidGuard, Message: "T" + err.Error()[1:] + "."}},
		})
		return err
	}
	return nil
}

// looseObject reads whole numbers as integers, as the API server does.
type looseObject struct {
	fields map[string]any
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *looseObject) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &o.fields) }
