apiVersion: v1
kind: ServiceAccount
metadata:
  name: client
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-example-client
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: signet-workload
subjects:
  - kind: ServiceAccount
    name: client
    namespace: signet-example
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
  labels:
    signet/agent: "true" # components/agent completes the two signet containers.
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: client
  template:
    metadata:
      labels:
        app.kubernetes.io/name: client
      annotations:
        kubectl.kubernetes.io/default-container: app
    spec:
      serviceAccountName: client
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: signet-init
          env:
            - { name: SIGNET_AGENT_PROFILE, value: service }
      containers:
        - name: signet-agent
          env:
            - { name: SIGNET_AGENT_PROFILE, value: service }
            - { name: SIGNET_AGENT_RELOAD_ADDRESS, value: none } # curl reads its files at each run.
        - name: app
          image: nginx:stable # Only for its curl.
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while sleep 2; do
                curl --silent --show-error --max-time 5 \
                  --cert /var/run/interlink/identity/credential-bundle.pem \
                  --cacert /var/run/interlink/trust/ca-bundle.pem \
                  https://server.signet-example.svc:8443
              done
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
