// Package crds embeds the definitions of Flotilla's kinds.
package crds

import "embed"

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 object crd paths=../../api/... output:crd:dir=.

// Files holds one CustomResourceDefinition a file, named flotilla.dev_<plural>.yaml.
//
//go:embed *.yaml
var Files embed.FS
