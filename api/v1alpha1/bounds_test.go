package v1alpha1_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func unbounded(path string, schema *apiextensionsv1.JSONSchemaProps) (paths []string) {
	freeText := schema.Type == "string" && schema.Enum == nil && schema.Format != "date-time"
	if freeText && schema.MaxLength == nil || schema.Type == "array" && schema.MaxItems == nil || schema.AdditionalProperties != nil {
		paths = append(paths, path)
	}
	if schema.Items != nil {
		paths = append(paths, unbounded(path+"[]", schema.Items.Schema)...)
	}
	for name := range schema.Properties {
		paths = append(paths, unbounded(path+"."+name, new(schema.Properties[name]))...)
	}
	return paths
}

func TestEveryStringAndListHasABound(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	files, err := filepath.Glob("../../config/crd/bases/*.yaml")
	g.Expect(files, err).To(HaveLen(2))
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(yaml.Unmarshal(data, &crd)).To(Succeed())
		g.Expect(unbounded("", crd.Spec.Versions[0].Schema.OpenAPIV3Schema)).To(ConsistOf(".apiVersion", ".kind"))
	}
}
