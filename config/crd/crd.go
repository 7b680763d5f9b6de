// Package crd has the RolloutGuard's CustomResourceDefinition, with which the plugin checks guards in files.
package crd

import _ "embed" // For go:embed.

//go:embed bases/rollout-guardian.io_rolloutguards.yaml
var rolloutGuard string

// RolloutGuard returns the definition as YAML.
func RolloutGuard() string { return rolloutGuard }
