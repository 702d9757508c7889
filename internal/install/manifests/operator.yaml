apiVersion: v1
kind: Namespace
metadata:
  name: ${namespace}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-operator
  namespace: ${namespace}
---
# An addon may hold an object of any kind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- kind: ServiceAccount
  name: flotilla-operator
  namespace: ${namespace}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-operator
  namespace: ${namespace}
spec:
  replicas: 1
  selector:
    matchLabels: &pods
      app.kubernetes.io/name: flotilla
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels: *pods
    spec:
      serviceAccountName: flotilla-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: ${image}
        imagePullPolicy: IfNotPresent
        command: [/flotilla, operator]
        args:
        - --image=${image}
        - --namespace=${namespace}
        - --health-listen=0.0.0.0:8081
        ports:
        - {name: health, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
