# Choose clusters by label and by name. web runs in eu and us; the rest of the namespace, in asia.
#   flotilla explain -n select deployment/web
apiVersion: v1
kind: Namespace
metadata:
  name: select
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: select}
spec:
  resources:
  - {kind: Deployment, name: web}
  clusters:
    labelSelector:
      matchExpressions:
      - {key: region, operator: In, values: [eu, us]}
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: the-rest, namespace: select}
spec:
  clusters: {names: [asia]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: select}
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
metadata: {name: other, namespace: select}
data: {greeting: hello}
