"""Being one of a team's users: a token, secrets, and what the console's page does for them."""

import json
import re
import secrets
from urllib.parse import urlsplit

from support.processes import fetch, run_kota

KEY = "a passphrase for the team's tests"


def user_token(user, *flags):
    name = f"{user}-{secrets.token_hex(2)}"
    return json.loads(run_kota("token", "create", name, "--user", user, *flags, "--json").stdout)["token"]


def link_in(text):
    found = re.search(r"http\S+#accounts/\S+", text)
    assert found, text
    return found[0]


class AccountsPage:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def post(self, action, **given):
        headers = {"Authorization": f"Bearer {self.token}"}
        status, _, body = fetch(f"{self.url}/ui/user/{action}", "POST", json.dumps(given), headers)
        return status, json.loads(body)

    def do(self, action, **given):
        status, answer = self.post(action, **given)
        assert status == 200, answer
        return answer

    def accounts(self):
        return {row["name"]: row["connected"] for row in self.do("accounts", link="")["accounts"]}

    def save(self, name, **values):
        self.do("save_keys", name=name, values=values)

    def begin(self, name, consent):
        """`consent` leads from the sign-in page's address to the one that the browser comes back to."""
        back = consent(self.do("begin_sign_in", name=name, session=(session := secrets.token_hex(16)))["url"])
        return {"name": name, "query": urlsplit(back).query, "session": session}

    def sign_in(self, name, consent):
        self.do("finish_sign_in", **self.begin(name, consent))


def logging_in_as(person):
    """At the issuer of `sdk_server(…, "oauth", "people")`."""

    def consent(url):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return fetch(fetch(url)[1]["Location"], "POST", f"name={person}", form)[1]["Location"]

    return consent
