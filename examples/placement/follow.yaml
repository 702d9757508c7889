# What a workload refers to follows it. Its own Placement keeps the ConfigMap in eu, and web brings it to us.
apiVersion: v1
kind: Namespace
metadata:
  name: follow
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: the-rest, namespace: follow}
spec:
  clusters: {names: [eu]}
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: follow}
spec:
  resources:
  - {kind: Deployment, name: web}
  clusters: {names: [us]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: follow}
data: {greeting: hello}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: follow}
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
        envFrom:
        - configMapRef: {name: settings}
