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
            - name: SIGNET_SERVICE_PROFILE
              value: "true"
            - name: SIGNET_CLUSTER_DOMAIN
              value: cluster.local # As kubelet's clusterDomain.
