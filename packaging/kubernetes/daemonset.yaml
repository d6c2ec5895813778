apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: xsched
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: xsched}
  template:
    metadata:
      labels: {app.kubernetes.io/name: xsched}
      annotations:
        kubectl.kubernetes.io/default-container: server
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true # the server knows its clients by their processes
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - {operator: Exists, effect: NoSchedule} # nodes with accelerators are often tainted
      containers:
        - name: server
          image: xsched
          command: [xsched, server]
          # Root, to own its folders on the node, but with none of root's powers.
          securityContext: &powerless
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 96Mi}
          volumeMounts:
            - {name: socket, mountPath: /run/xsched}
            - {name: config, mountPath: /etc/xsched, readOnly: true}
            - {name: state, mountPath: /var/lib/xsched}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
        - name: device-plugin
          image: xsched
          command: [xsched, device-plugin, --devices, "1"]
          securityContext: *powerless
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          # The kubelet mounts the last two into pods, so their paths here must be the node's.
          volumeMounts:
            - {name: socket, mountPath: /run/xsched}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: state, mountPath: /var/lib/xsched}
            - {name: shims, mountPath: /var/lib/xsched-shims}
        # Without this container, nothing listens on the network.
        - name: metrics
          image: xsched
          command: [xsched, metrics, --listen, "$(POD_IP):9464"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 9464}
          securityContext: *powerless
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          volumeMounts:
            - {name: socket, mountPath: /run/xsched}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: config, configMap: {name: xsched}}
        - {name: state, hostPath: {path: /var/lib/xsched, type: DirectoryOrCreate}}
        - {name: shims, hostPath: {path: /var/lib/xsched-shims, type: DirectoryOrCreate}}
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources}}
