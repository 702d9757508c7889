apiVersion: v1
kind: Service
metadata:
  name: ${name}-etcd
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: etcd
spec:
  clusterIP: None
  # Members must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector:
    flotilla.dev/hub: ${name}
    app.kubernetes.io/component: etcd
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${name}-etcd
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: etcd
spec:
  replicas: 1
  serviceName: ${name}-etcd
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: etcd
  template:
    metadata:
      labels:
        flotilla.dev/hub: ${name}
        app.kubernetes.io/component: etcd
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
            app.kubernetes.io/component: etcd
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: *pods
      containers:
      - name: etcd
        image: ${image}
        imagePullPolicy: IfNotPresent
        command: [/flotilla, etcd]
        args:
        - ${args}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: client, containerPort: 2379}
        - {name: peer, containerPort: 2380}
        - {name: health, containerPort: 2381}
        startupProbe:
          httpGet: {path: /livez, port: health, scheme: HTTP}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /livez, port: health, scheme: HTTP}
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
        - {name: data, mountPath: /var/lib/etcd}
      volumes:
      - name: credentials
        secret:
          secretName: ${name}-etcd
          defaultMode: 0440
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ${name}-etcd
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      flotilla.dev/hub: ${name}
      app.kubernetes.io/component: etcd
