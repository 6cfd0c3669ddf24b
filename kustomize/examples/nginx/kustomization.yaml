# Stock nginx, reloaded by a signal, and curl calling it by its Service's name. The issuer needs
# SIGNET_SERVICE_PROFILE=true. It has the accounts of ../sidecar, so apply only one of the two.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: signet-example

resources:
  - ../app
  - server.yaml
  - client.yaml

configMapGenerator:
  - name: nginx
    files:
      - nginx.conf

components:
  - ../../components/agent
  - ../../settings
