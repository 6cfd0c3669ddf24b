# Serves Prometheus metrics at /metrics on the port named "metrics": the issuer's, and the policy
# sync's if the component policy is listed before this one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: deployment.yaml
    target: { kind: Deployment, name: "signet(-policy-sync)?" }
