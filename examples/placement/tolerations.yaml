# Keep a cluster for those that ask for it. Taint it first:
#   kubectl patch cluster asia --type=merge -p '{"spec":{"taints":[{"key":"gpu","effect":"NoSchedule"}]}}'
# trainer then runs in every cluster, and web in all but asia.
apiVersion: v1
kind: Namespace
metadata:
  name: tolerations
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: trainer, namespace: tolerations}
spec:
  resources:
  - {kind: Deployment, name: trainer}
  tolerations:
  - {key: gpu, operator: Exists}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, namespace: tolerations}
spec:
  replicas: 1
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      containers:
      - name: trainer
        image: nginx:1.27
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: tolerations}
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
