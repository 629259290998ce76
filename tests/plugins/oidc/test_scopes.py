import re

import pytest
from support.processes import HttpClient, fetch
from system.team.access_table import POST
from system.team.issuer import RESOURCE, Issuer

APP = "api://kota.example"
SCOPES = f"""
scopes."{APP}/Notes.Read" = {{allow = ["memory_get"]}}
scopes."{APP}/Gateway.Admin" = {{admin = true, allow = ["toolkit_set_context"]}}
"""


@pytest.fixture
def issuer():
    with Issuer().running() as issuer:
        yield issuer


@pytest.fixture
def serve(kota, issuer):
    def serve(more=""):
        settings = f'[oidc]\nissuer = "{issuer.url}"\nresource = "{RESOURCE}"\n{SCOPES}{more}'
        return kota("oidc", "memory", "toolkit", settings=settings).serve() + "/mcp"

    return serve


def refusal(url, token=None):
    status, headers, _ = fetch(url, "POST", "{}", POST | ({"Authorization": f"Bearer {token}"} if token else {}))
    return status, re.search(r' scope="(.*?)"', headers["WWW-Authenticate"])[1]


@pytest.mark.parametrize(
    ("claims", "tools"),
    [
        ({"scp": "Notes.Read"}, {"memory_get"}),
        ({"scp": f"{APP}/Notes.Read"}, {"memory_get"}),
        ({"scp": "Notes.Read Gateway.Admin"}, {"memory_get", "toolkit_set_context"}),
        ({"roles": ["Gateway.Admin"]}, {"toolkit_set_context"}),
        ({"scp": "Notes.Read", "roles": ["Gateway.Admin"]}, {"memory_get"}),
    ],
)
def test_entra_ids_tokens_for_users_and_for_apps(serve, issuer, claims, tools):
    assert HttpClient(serve(), token=issuer.token(scope=None, **claims)).greet().tools().keys() == tools


def test_a_name_that_is_another_apps_or_could_mean_two_scopes_grants_nothing(serve, issuer):
    url = serve(f'scopes."{APP}/all/Notes.Read" = {{}}')
    for claims in (
        {"scp": "Notes.Read"},
        {"scp": "api://other/Gateway.Admin"},
        {"scp": "", "roles": ["Gateway.Admin"]},
    ):
        assert refusal(url, issuer.token(scope=None, **claims))[0] == 403


@pytest.mark.parametrize("subject", ["", " "])
def test_a_token_must_say_whose_it_is(serve, issuer, subject):
    assert refusal(serve(), issuer.token(scope="Notes.Read", sub=subject))[0] == 401


def test_clients_are_not_told_to_ask_for_the_admins_scope(serve, issuer):
    url = serve()
    assert refusal(url) == (401, f"{APP}/Notes.Read")
    assert refusal(url, issuer.token(scope="openid")) == (403, f"{APP}/Notes.Read")


def test_the_operator_may_choose_what_clients_ask_for(serve):
    assert (
        refusal(serve(f'default_scopes = ["{APP}/.default", "offline_access"]'))[1] == f"{APP}/.default offline_access"
    )
