# Admits nothing to the issuer and the policy sync but probes and metrics.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - policy.yaml
