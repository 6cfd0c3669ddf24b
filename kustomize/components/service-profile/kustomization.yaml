# Also signs ECDSA P-256 keys, with DNS names such as <account>.<namespace>.svc, for agents with
# `--profile service` and pods with `keyType: ECDSAP256`. docs/security.md says what a name proves.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: deployment.yaml
