apiVersion: v1
kind: Service
metadata:
  name: ${name}-apiserver
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: apiserver
spec:
  type: LoadBalancer
  selector:
    flotilla.dev/hub: ${name}
    app.kubernetes.io/component: apiserver
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}-apiserver
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: apiserver
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: apiserver
  template:
    metadata:
      labels:
        flotilla.dev/hub: ${name}
        app.kubernetes.io/component: apiserver
        app.kubernetes.io/name: flotilla
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: &pods
          matchLabels:
            flotilla.dev/hub: ${name}
            app.kubernetes.io/component: apiserver
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: *pods
      containers:
      - name: apiserver
        image: ${image}
        imagePullPolicy: IfNotPresent
        command: [/flotilla, apiserver]
        args:
        - ${args}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: https, containerPort: 8443}
        startupProbe:
          httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 3
        resources:
          requests: {cpu: 250m, memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
      volumes:
      - name: credentials
        secret:
          secretName: ${name}-apiserver
          defaultMode: 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ${name}-apiserver
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: apiserver
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: apiserver
