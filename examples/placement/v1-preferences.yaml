# Federation v1's annotations need no Placement: 2 replicas in eu, 4 in us, and no copy in asia.
apiVersion: v1
kind: Namespace
metadata:
  name: v1-preferences
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: v1-preferences
  annotations:
    federation.alpha.kubernetes.io/cluster-selector: |
      [{"key": "region", "operator": "!=", "values": ["asia"]}]
    federation.kubernetes.io/deployment-preferences: |
      {"rebalance": true, "clusters": {"us": {"weight": 2}, "*": {"weight": 1}}}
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
