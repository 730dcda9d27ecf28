apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: storage
spec:
  serviceName: storage
  replicas: 2 # As many as the shards in settings.libsonnet.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: storage}
  template:
    metadata:
      labels: {app: storage}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120 # A shard syncs its files as it stops.
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      initContainers:
        - name: make-state-folders
          image: busybox:1.37
          command: [mkdir, -p, /data/blobs-state, /data/results-state]
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: storage
          image: bb-storage
          args: [/config/storage.jsonnet]
          ports:
            - {name: grpc, containerPort: 8981}
            - {name: metrics, containerPort: 9980}
          readinessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: storage-config}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 110Gi} # blobBytes, resultBytes and their indexes
---
apiVersion: v1
kind: Service
metadata:
  name: storage
spec:
  clusterIP: None
  selector: {app: storage}
  ports:
    - {name: grpc, port: 8981}
---
# Shards check no tokens. On a network plugin that ignores this policy, any pod can write trusted results.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: storage
spec:
  podSelector:
    matchLabels: {app: storage}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: frontend}
      ports:
        - {port: 8981}
    - ports:
        - {port: 9980}
