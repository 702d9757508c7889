apiVersion: v1
kind: Service
metadata:
  name: ${name}-dns
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/component: dns
spec:
  type: LoadBalancer
  selector:
    flotilla.dev/hub: ${name}
    app.kubernetes.io/component: controller-manager
  ports:
  - {name: dns, port: 53, targetPort: 5353, protocol: UDP}
  - {name: dns-tcp, port: 53, targetPort: 5353, protocol: TCP}
