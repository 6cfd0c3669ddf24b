"""A good host.toml and a good claim, which need no cluster."""

import tomllib

import trustme

TOML = """\
name = "db-01"
trust_domain = "example.com"
namespace = "workloads"
service_account = "database"
"""
FIELDS = tomllib.loads(TOML)
CA = trustme.CA()
CA_PEM = CA.cert_pem.bytes().decode()
LEAF_PEM = CA.issue_cert("a.example").cert_chain_pems[0].bytes().decode()
CLAIM = {
    "id": "0123456789abcdef",
    "assignment": FIELDS | {"server": "https://api.example:6443"},
    "token": "hunter2",
    "server_ca": CA_PEM,
    "tls_server_name": "kubernetes",
    "issuer_namespace": "signet-system",
    "bundle": CA_PEM,
    "operator_ca": CA_PEM,
}
