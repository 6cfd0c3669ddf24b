# The issuer only reads the policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: signet-policy
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [signet-policy-state]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: signet-policy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: signet-policy
subjects:
  - kind: ServiceAccount
    name: signet
    namespace: signet-system
---
# With resourceNames, `create` allows no POST at all, since a POST's URL has no name. It allows a
# server-side apply to this one name, which is how the sync creates the ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: signet-policy-sync
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [signet-policy-state]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: signet-policy-sync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: signet-policy-sync
subjects:
  - kind: ServiceAccount
    name: signet-policy-sync
    namespace: signet-system
