# One agent on every Kubernetes node that has Android phones on USB. Push the Dockerfile's image, name it below, then:
#
#   tapproof invite --name k8s --addr lab.example.com:7443 --reusable --ttl 365d --label pool=k8s |
#     kubectl create secret generic tapproof-join --from-file=token=/dev/stdin
#   kubectl label node NODE tapproof/phones=android
#   kubectl apply -f config/deploy/daemonset.yaml
#
# The agents dial the controller, so they need no Service and no open port.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tapproof-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tapproof-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tapproof-agent
    spec:
      nodeSelector:
        tapproof/phones: android
      automountServiceAccountToken: false
      # A task's default budget and a little more, so that a rollout drains.
      terminationGracePeriodSeconds: 330
      containers:
        - name: agent
          image: registry.example.com/tapproof-agent:0.1.0
          args: [join, --platform, android, --label, "host=$(HOST)"]
          env:
            - name: HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: TAPPROOF_JOIN_TOKEN
              valueFrom:
                secretKeyRef: {name: tapproof-join, key: token}
            - name: TAPPROOF_LOG__FORMAT
              value: json
          # Kubernetes opens a host's USB devices only to a privileged container, or through a device plugin.
          securityContext:
            privileged: true
            runAsUser: 0
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tapproof}
            - {name: usb, mountPath: /dev/bus/usb}
      volumes:
        # The keys and the spool outlast the pod, so a new one is the same node and delivers what the last one could not.
        - name: state
          hostPath: {path: /var/lib/tapproof, type: DirectoryOrCreate}
        - name: usb
          hostPath: {path: /dev/bus/usb, type: Directory}
