package embedded

import (
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
	baseversion "k8s.io/component-base/version"
)

// KubernetesVersion returns the version of the Kubernetes in this binary, such as v1.37.2.
func KubernetesVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				return module.Version
			}
		}
	}
	// Test binaries do not list their modules.
	return "v" + baseversion.DefaultKubeBinaryVersion + ".0"
}

// trueVersion fills in what upstream's build sets with linker flags, which go install cannot pass.
type trueVersion struct {
	compatibility.EffectiveVersion
}

func (v trueVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = KubernetesVersion(), ""
	return info
}
