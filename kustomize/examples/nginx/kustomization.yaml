# Stock nginx, reloaded by a signal, and curl calling it by its Service's name. The issuer needs
# the component service-profile. This has the accounts of ../sidecar, so apply only one of the two.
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
