apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}-controller-manager
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: controller-manager
spec:
  replicas: 1
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: controller-manager
  template:
    metadata:
      labels:
        flotilla.dev/hub: ${name}
        app.kubernetes.io/component: controller-manager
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
            app.kubernetes.io/component: controller-manager
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: *pods
      containers:
      - name: controller-manager
        image: ${image}
        imagePullPolicy: IfNotPresent
        command: [/flotilla, controller-manager]
        args:
        - ${args}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: health, containerPort: 10257}
        startupProbe:
          httpGet: {path: /healthz, port: health, scheme: HTTP}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /healthz, port: health, scheme: HTTP}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: health, scheme: HTTP}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 3
        resources:
          requests: {cpu: 100m, memory: 256Mi}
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
          secretName: ${name}-controller-manager
          defaultMode: 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ${name}-controller-manager
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: controller-manager
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: controller-manager
