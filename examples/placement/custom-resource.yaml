# Any kind with a scale subresource can be divided: each cluster gets 2 of the 6 workers.
# If kubectl does not know the kind Pool yet, apply the file again.
apiVersion: v1
kind: Namespace
metadata:
  name: custom-resource
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.examples.example.com}
spec:
  group: examples.example.com
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      scale: {specReplicasPath: .spec.workers, statusReplicasPath: .status.workers}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: pools, namespace: custom-resource}
spec:
  replicas: {mode: Divide}
---
apiVersion: examples.example.com/v1
kind: Pool
metadata: {name: workers, namespace: custom-resource}
spec: {workers: 6}
