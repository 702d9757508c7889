# Take a cluster out of service. web is divided, so it moves; monitor runs everywhere, so it stays.
#   flotilla drain eu
#   flotilla uncordon eu
apiVersion: v1
kind: Namespace
metadata:
  name: drain
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: drain}
spec:
  resources:
  - {kind: Deployment, name: web}
  replicas: {mode: Divide}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: drain}
spec:
  replicas: 6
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
apiVersion: apps/v1
kind: Deployment
metadata: {name: monitor, namespace: drain}
spec:
  replicas: 1
  selector:
    matchLabels: {app: monitor}
  template:
    metadata:
      labels: {app: monitor}
    spec:
      containers:
      - name: monitor
        image: nginx:1.27
