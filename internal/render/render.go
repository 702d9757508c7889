// Package render turns a hub object into the copy for one member, by applying
// overrides and then platform transformers.
package render

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/policy"
)

// Transformer changes an object in place, after all overrides.
type Transformer struct {
	Name      string
	Transform func(*unstructured.Unstructured) error
}

// Input is all that decides one copy.
type Input struct {
	// Object is never modified.
	Object  *unstructured.Unstructured
	Cluster *v1alpha1.Cluster
	// Overrides are those that match the object, in order.
	Overrides    []*policy.Override
	Transformers []Transformer
	// Explain asks for the changes.
	Explain bool
}

// Change names the fields that one override or transformer changed. It never holds their values.
type Change struct {
	By     string
	Fields []string
}

// Render returns the copy for in.Cluster. That is in.Object itself when nothing changes it, so that members can share it.
func Render(in Input) (*unstructured.Unstructured, []Change, error) {
	steps, err := overrideSteps(in.Overrides, in.Cluster)
	if err != nil {
		return nil, nil, err
	}
	current := in.Object
	var changes []Change
	for _, step := range append(steps, in.Transformers...) {
		next := current.DeepCopy()
		if err := step.Transform(next); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", step.Name, err)
		}
		fields := changedFields(current.Object, next.Object)
		if len(fields) == 0 {
			continue
		}
		if err := checkChange(fields, next); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", step.Name, err)
		}
		if in.Explain {
			change := Change{By: step.Name}
			for _, f := range fields {
				change.Fields = append(change.Fields, f.String())
			}
			changes = append(changes, change)
		}
		current = next
	}
	return current, changes, nil
}

// overrideSteps returns a step for each override that has a rule for the cluster.
func overrideSteps(overrides []*policy.Override, cluster *v1alpha1.Cluster) ([]Transformer, error) {
	var steps []Transformer
	for _, o := range overrides {
		if o.Err != nil {
			return nil, fmt.Errorf("%s: %w", o.Ref(), o.Err)
		}
		var rules []int
		for i, rule := range o.Rules {
			if rule.Clusters.Matches(cluster) {
				rules = append(rules, i)
			}
		}
		if len(rules) == 0 {
			continue
		}
		steps = append(steps, Transformer{Name: o.Ref(), Transform: func(object *unstructured.Unstructured) error {
			for _, i := range rules {
				if err := applyRule(object, o.Rules[i], cluster); err != nil {
					return fmt.Errorf("spec.rules[%d].%w", i, err)
				}
			}
			return nil
		}})
	}
	return steps, nil
}

// applyRule's errors start with the name of the part that failed.
func applyRule(object *unstructured.Unstructured, rule policy.Rule, cluster *v1alpha1.Cluster) error {
	secret := object.GetKind() == "Secret"
	if err := mergePatch(object, rule.Patch, cluster, secret); err != nil {
		return fmt.Errorf("patch: %w", err)
	}
	if err := jsonPatch(object, rule.JSONPatch, cluster, secret); err != nil {
		return fmt.Errorf("jsonPatch: %w", err)
	}
	if secret && object.GetAPIVersion() == "v1" {
		if err := foldStringData(object); err != nil {
			return fmt.Errorf("patch: %w", err)
		}
	}
	if err := replaceImages(object, rule.Images, cluster); err != nil {
		return fmt.Errorf("images: %w", err)
	}
	if err := replaceRegistry(object, rule.Registry, cluster); err != nil {
		return fmt.Errorf("registry: %w", err)
	}
	return nil
}
