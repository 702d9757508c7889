# An enforced ClusterPlacement wins over a tenant's Placement: web runs in eu, not in us.
apiVersion: v1
kind: Namespace
metadata:
  name: enforce
---
apiVersion: flotilla.dev/v1alpha1
kind: ClusterPlacement
metadata: {name: stay-in-eu}
spec:
  enforce: true
  resources:
  - namespace: enforce
  clusters: {names: [eu]}
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: enforce}
spec:
  priority: 100
  clusters: {names: [us]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: enforce}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: nginx:1.27
