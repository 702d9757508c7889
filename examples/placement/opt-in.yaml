# For a hub that runs with opt-in.config.yaml. web goes to eu, and the ConfigMap, which no Placement matches, nowhere.
apiVersion: v1
kind: Namespace
metadata:
  name: opt-in
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: opt-in}
spec:
  resources:
  - {kind: Deployment}
  clusters: {names: [eu]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: opt-in}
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
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unplaced, namespace: opt-in}
data: {greeting: hello}
