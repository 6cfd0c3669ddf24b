# The issuer without its CA, which it expects in the Secret signet-ca.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: signet-system

configMapGenerator:
  - name: signet-allowlist
    literals:
      # Who may have an identity: NAMESPACE:ACCOUNT, separated by commas.
      - SIGNET_ALLOW_SERVICE_ACCOUNTS=signet-example:server,signet-example:client

components:
  - ../settings
  - ../components/publish-bundle
  # - ../components/pod-certificates
  # - ../components/service-profile
  # - ../components/policy
  # - ../components/metrics
  # - ../components/network-policy
  # - ../components/admission-policy

resources:
  - namespace.yaml
  - account.yaml
  - rbac.yaml
  - deployment.yaml
  - availability.yaml

replacements:
  - source: { kind: ConfigMap, name: signet-settings, fieldPath: data.SIGNET_SIGNER_NAME }
    targets:
      - select: { kind: ClusterRole, name: signet }
        fieldPaths: [rules.2.resourceNames.0]
