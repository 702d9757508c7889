# Any two clusters, in different regions. The Service goes to the same two as the Deployment.
apiVersion: v1
kind: Namespace
metadata:
  name: count
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: count}
spec:
  count: 2
  spreadBy: region
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: count}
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
kind: Service
metadata: {name: web, namespace: count}
spec:
  selector: {app: web}
  ports:
  - port: 80
