import pytest

from lab.roles import RBAC, grant
from signet.host.operator import account
from signet.kube.client import ApiError
from signet.pki.names import Account
from tests.support import admin_api

CSRS = {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"]}
MAPS = {"apiGroups": [""], "resources": ["configmaps"]}


def bind(site, rule, subject):
    """In the issuer's namespace, which is not the account's."""
    place, metadata = f"{RBAC}/namespaces/{site.home}", {"metadata": {"name": "extra"}}
    site.plane.create(f"{place}/roles", metadata | {"rules": [rule]})
    binding = {"roleRef": {"kind": "Role", "name": "extra"}, "subjects": [subject]}
    site.plane.create(f"{place}/rolebindings", metadata | binding)


async def extra_roles(site):
    async with admin_api(site.plane) as api:
        return await account.extra_roles(api, Account(site.namespace, "web"))


@pytest.mark.parametrize(
    ("subject", "counts"),
    [
        ({"kind": "ServiceAccount", "namespace": "{}", "name": "web"}, True),
        ({"kind": "User", "name": "system:serviceaccount:{}:web"}, True),
        ({"kind": "Group", "name": "system:serviceaccounts:{}"}, True),
        ({"kind": "ServiceAccount", "namespace": "{}", "name": "other"}, False),
        ({"kind": "ServiceAccount", "name": "web"}, False),
    ],
)
async def test_a_permission_counts_however_it_reaches_the_account(site, subject, counts):
    subject = {key: value.format(site.namespace) for key, value in subject.items()}
    bind(site, MAPS | {"verbs": ["list"]}, subject)
    assert await extra_roles(site) == [f"Role extra in {site.home}"] * counts


@pytest.mark.parametrize("group", ["system:authenticated", "system:serviceaccounts"])
async def test_a_permission_of_every_account_counts_too(site, group):
    bind(site, MAPS | {"verbs": ["list"]}, {"kind": "Group", "name": group})
    try:
        assert await extra_roles(site) == [f"Role extra in {site.home}"]
    finally:  # It would reach the accounts of other tests.
        site.plane.admin.delete(f"{RBAC}/namespaces/{site.home}/rolebindings/extra")


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        (CSRS | {"verbs": ["get", "create"]}, False),
        (CSRS | {"verbs": ["get", "delete"]}, True),
        (CSRS | {"verbs": ["*"]}, True),
        (MAPS | {"verbs": ["get"], "resourceNames": ["interlink-trust-bundle"]}, False),
        (MAPS | {"verbs": ["get"]}, True),
    ],
)
async def test_only_what_a_host_does_not_need_counts(site, rule, counts):
    bind(site, rule, {"kind": "ServiceAccount", "namespace": site.namespace, "name": "web"})
    assert bool(await extra_roles(site)) == counts


async def test_a_permission_to_a_bare_url_counts(site):
    needed = CSRS | {"verbs": ["get"]}
    rules = [needed, {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    role = grant(site.plane, site.namespace, "web", rules)
    assert await extra_roles(site) == [f"ClusterRole {role} cluster-wide"]


async def test_only_missing_permissions_are_granted(site):
    name = f"signet-host:{site.namespace}:web"
    async with admin_api(site.plane) as api:
        for _ in range(2):
            await account.prepare(api, Account(site.namespace, "web"))
    assert site.plane.admin.get(f"{RBAC}/clusterroles/{name}").status_code == 404
    assert site.plane.admin.get(f"{RBAC}/clusterroles/{name}:trust").is_success
    assert await extra_roles(site) == []


async def test_someone_elses_role_of_our_name_is_never_bound(site):
    name = f"signet-host:{site.namespace}:web:trust"
    rules = [MAPS | {"verbs": ["*"]}]
    site.plane.create(f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": rules})
    async with admin_api(site.plane) as api:
        with pytest.raises(ApiError, match="409"):
            await account.prepare(api, Account(site.namespace, "web"))
    assert site.plane.admin.get(f"{RBAC}/clusterrolebindings/{name}").status_code == 404
