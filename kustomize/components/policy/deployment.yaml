apiVersion: apps/v1
kind: Deployment
metadata:
  name: signet
spec:
  template:
    spec:
      containers:
        - name: signet
          env:
            - name: SIGNET_ALLOW_SERVICE_ACCOUNTS
              $patch: delete
            - name: SIGNET_SYNCED_POLICY
              value: "true"
