"""The component policy: a second Deployment, which shares nothing with the issuer but its image."""

import pytest

pytestmark = pytest.mark.e2e

SYNC = "signet-policy-sync"
IMAGE = "registry.test/signet@sha256:" + "ab" * 32


@pytest.fixture
def objects(manifests):
    for component in ("policy", "metrics", "network-policy"):
        manifests.enable(component)
    manifests.set_image(IMAGE)
    return manifests.render("base")


def template(objects, name):
    return objects[f"Deployment/{name}"]["spec"]["template"]


def rules_of(objects, account):
    roles = (
        objects["{kind}/{name}".format(**each["roleRef"])]
        for each in objects.values()
        if any(subject["name"] == account for subject in each.get("subjects", ()))
    )
    return [rule for role in roles for rule in role["rules"]]


def test_the_key_and_the_git_credential_are_in_different_pods(objects):
    def secrets(name):
        volumes = template(objects, name)["spec"]["volumes"]
        return [each["secret"]["secretName"] for each in volumes if "secret" in each]

    assert (secrets("signet"), secrets(SYNC)) == (["signet-ca"], ["signet-policy"])
    assert template(objects, SYNC)["spec"]["serviceAccountName"] == SYNC


def test_the_sync_may_write_one_config_map_and_the_issuer_may_only_read_it(objects):
    [writes] = rules_of(objects, SYNC)
    assert (writes["resources"], writes["resourceNames"]) == (
        ["configmaps"],
        ["signet-policy-state"],
    )
    [reads] = (rule for rule in rules_of(objects, "signet") if "signet-policy-state" in str(rule))
    assert reads["verbs"] == ["get", "list", "watch"]


@pytest.mark.parametrize("name", ["signet", SYNC])
def test_the_image_the_metrics_and_the_network_policy_reach_both(objects, name):
    pod = template(objects, name)
    [container] = pod["spec"]["containers"]
    assert container["image"] == IMAGE
    assert {"name": "SIGNET_METRICS_ADDRESS", "value": "0.0.0.0:9090"} in container["env"]
    assert {port["name"] for port in container["ports"]} == {"health", "metrics"}
    assert pod["metadata"]["annotations"]["prometheus.io/scrape"] == "true"
    [term] = objects["NetworkPolicy/signet-deny-ingress"]["spec"]["podSelector"]["matchExpressions"]
    assert pod["metadata"]["labels"][term["key"]] in term["values"]


@pytest.mark.parametrize("owner", ["Deployment/signet", "PodDisruptionBudget/signet"])
def test_the_syncs_pod_does_not_count_as_an_issuer(objects, owner):
    wanted = objects[owner]["spec"]["selector"]["matchLabels"].items()
    assert wanted <= template(objects, "signet")["metadata"]["labels"].items()
    assert not wanted <= template(objects, SYNC)["metadata"]["labels"].items()


def test_another_repository_rolls_the_sync_alone(manifests, objects):
    manifests.set("SIGNET_POLICY_URL", "https://git.test/other")
    changed = manifests.render("base")
    assert template(changed, SYNC) != template(objects, SYNC)
    assert template(changed, "signet") == template(objects, "signet")
