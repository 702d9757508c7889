# Six replicas, in proportion to each cluster's free capacity. Those that stay unschedulable move.
#   flotilla explain -n capacity deployment/web
apiVersion: v1
kind: Namespace
metadata:
  name: capacity
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: capacity}
spec:
  replicas: {mode: Capacity}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: capacity}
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
        resources:
          requests: {cpu: 500m}
