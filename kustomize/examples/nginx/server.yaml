apiVersion: v1
kind: ServiceAccount
metadata:
  name: server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-example-server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: signet-workload
subjects:
  - kind: ServiceAccount
    name: server
    namespace: signet-example
---
apiVersion: v1
kind: Service
metadata:
  name: server # As the account, so the certificate has its name.
spec:
  selector:
    app.kubernetes.io/name: server
  ports:
    - port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  labels:
    signet/agent: "true" # components/agent completes the two signet containers.
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: server
      annotations:
        kubectl.kubernetes.io/default-container: app
    spec:
      serviceAccountName: server
      shareProcessNamespace: true # Lets the agent see nginx.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532 # The agent's user, so that it may signal nginx.
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: signet-init
          env:
            - { name: SIGNET_AGENT_PROFILE, value: service }
      containers:
        - name: signet-agent
          env:
            - { name: SIGNET_AGENT_PROFILE, value: service }
            - { name: SIGNET_AGENT_RELOAD_SIGNAL, value: SIGHUP }
            - { name: SIGNET_AGENT_RELOAD_PROCESS, value: nginx }
        - name: app
          image: nginx:stable
          command: [nginx, -e, stderr, -c, /etc/nginx/nginx.conf]
          readinessProbe:
            tcpSocket: { port: 8443 }
            periodSeconds: 2
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { cpu: "1", memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: signet-identity, mountPath: /var/run/interlink/identity, readOnly: true }
            - { name: signet-trust, mountPath: /var/run/interlink/trust, readOnly: true }
            - { name: nginx, mountPath: /etc/nginx, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: nginx
          configMap: { name: nginx }
        - name: tmp
          emptyDir: { sizeLimit: 16Mi }
