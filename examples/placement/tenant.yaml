# A team that may edit one namespace, which is bound to eu and us. It asks for us and asia, and gets us.
#   kubectl --as=alice --as-group=shop-team -n tenant get placements
apiVersion: v1
kind: Namespace
metadata:
  name: tenant
  annotations:
    flotilla.dev/clusters: region in (eu,us)
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-team
  namespace: tenant
  labels: {flotilla.dev/target: hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: shop-team}
---
apiVersion: flotilla.dev/v1alpha1
kind: Placement
metadata: {name: web, namespace: tenant}
spec:
  clusters: {names: [us, asia]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: tenant}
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
