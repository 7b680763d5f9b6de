package reviewtest

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// CheckTrimming returns an error if a detector reads a field that the cache drops.
//
// It compares the findings from the cache with those from whole objects. A case may not happen to set
// the field in question, so it then gives every dropped field a value, and compares again.
func (c Case) CheckTrimming(tb testing.TB, detectors []diagnose.Detector) error {
	tb.Helper()
	objects := c.Decode(tb)
	cached := c.findings(tb, Cached(tb, objects), detectors)
	if whole := c.findings(tb, Live(objects), detectors); !sameFindings(cached, whole) {
		return fmt.Errorf("%s: the findings from the cache are %v, and from whole objects %v", c.Name, cached, whole)
	}
	for _, object := range objects {
		if _, isConfigMap := object.(*corev1.ConfigMap); isConfigMap {
			continue // One with data is no lock, which is why every finding about a lock is confirmed live.
		}
		full, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.TypeOf(object).Elem()))
		// A Deployment and its ReplicaSet must get the same template.
		newFiller().Funcs(func(template *corev1.PodTemplateSpec, _ randfill.Continue) { newFiller().Fill(template) }).Fill(full)
		fillDropped(reflect.ValueOf(object), reflect.ValueOf(full), reflect.ValueOf(trimOne(tb, full)))
	}
	if padded := c.findings(tb, Live(objects), detectors); !sameFindings(cached, padded) {
		return fmt.Errorf("%s: the findings from the cache are %v, and with the fields that it drops %v", c.Name, cached, padded)
	}
	return nil
}

func newFiller() *randfill.Filler {
	return randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).MaxDepth(8)
}

// summary is what a finding tells the user, and what it would have the guardian do.
type summary struct {
	provisional bool
	text        string
}

func (c Case) findings(tb testing.TB, from observe.Observer, detectors []diagnose.Detector) (found []summary) {
	tb.Helper()
	input := c.Read(tb, from)
	input.Detectors = detectors
	for _, v := range review.Run(input).Decision.Judged {
		texts := []string{fmt.Sprint(v.Type, v.Since.Unix(), v.Summary, v.PermanentFix, v.Remedy)}
		for _, veto := range v.OwnVetoes {
			texts = append(texts, string(veto.Reason), veto.Advice)
		}
		found = append(found, summary{v.Provisional, fmt.Sprint(texts)})
	}
	return found
}

// sameFindings lets a provisional finding differ, since the controller confirms it live.
func sameFindings(cached, whole []summary) bool {
	return slices.ContainsFunc(cached, func(s summary) bool { return s.provisional }) || slices.Equal(cached, whole)
}

// fillDropped copies into an object's empty fields those that a full object has and loses when it is trimmed.
func fillDropped(object, full, trimmed reflect.Value) {
	switch {
	case !object.CanSet() && object.Kind() != reflect.Pointer || full.IsZero():
	case trimmed.IsZero() && object.IsZero():
		object.Set(full)
	case object.Kind() == reflect.Pointer && !object.IsNil() && !trimmed.IsNil():
		fillDropped(object.Elem(), full.Elem(), trimmed.Elem())
	case object.Kind() == reflect.Struct:
		for i := range object.NumField() {
			if object.Field(i).CanSet() {
				fillDropped(object.Field(i), full.Field(i), trimmed.Field(i))
			}
		}
	case object.Kind() == reflect.Slice && full.Len() > 0 && trimmed.Len() > 0:
		for i := range object.Len() {
			fillDropped(object.Index(i), full.Index(0), trimmed.Index(0))
		}
	}
}
