apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend
spec:
  replicas: 2
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: frontend
          image: bb-storage
          args: [/config/frontend.jsonnet]
          ports:
            - {name: grpc, containerPort: 8980}
            - {name: metrics, containerPort: 9980}
          readinessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: frontend-config}
        - name: keys
          configMap: {name: token-keys}
        - name: tls
          secret: {secretName: frontend-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: frontend
spec:
  type: LoadBalancer
  selector: {app: frontend}
  ports:
    - {name: grpc, port: 443, targetPort: grpc}
