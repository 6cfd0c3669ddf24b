apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: signet-deny-ingress
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [signet, signet-policy-sync] }
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: health
        - port: metrics
