# One Deployment that differs in each cluster.
#   flotilla explain -n overrides deployment/web
apiVersion: v1
kind: Namespace
metadata:
  name: overrides
---
apiVersion: flotilla.dev/v1alpha1
kind: Override
metadata: {name: web, namespace: overrides}
spec:
  resources:
  - {kind: Deployment, name: web}
  rules:
  - patch:
      spec:
        template:
          spec:
            containers:
            - name: web
              env:
              - {name: REGION, value: "${cluster.labels.region}"}
  - clusters: {names: [us]}
    jsonPatch:
    - {op: replace, path: /spec/replicas, value: 3}
  - clusters: {names: [eu]}
    images:
    - {name: nginx, newTag: "1.28"}
  - clusters: {names: [asia]}
    registry: ${cluster.name}.mirror.example
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: overrides}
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
