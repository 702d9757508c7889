# Two replicas each in eu and us. Ten seconds after eu turns unready, us runs all four; once eu has
# been ready for ten seconds, two come back. A real fleet wants minutes.
apiVersion: v1
kind: Namespace
metadata:
  name: failover
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: failover}
spec:
  clusters: {names: [eu, us]}
  replicas: {mode: Divide}
  failover: {after: 10s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: failover}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: nginx:1.27
