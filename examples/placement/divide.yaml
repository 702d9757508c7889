# Ten replicas by weight: 6 in eu, 3 in us, and 1 in asia, which is at its max.
apiVersion: v1
kind: Namespace
metadata:
  name: divide
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: divide}
spec:
  replicas:
    mode: Divide
    shares:
    - {clusters: {names: [eu]}, weight: 2, min: 2}
    - {clusters: {names: [asia]}, max: 1}
    - {weight: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: divide}
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: nginx:1.27
