import getpass
import json
import shutil
import subprocess

import pytest
from support.processes import StdioClient, fetch, run_kota
from support.servers import DOWNLOADS, Listening, download_once, free_port

pytestmark = pytest.mark.slow

SETTINGS = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(tmp_path):
    if not (installer := shutil.which("micromamba")):
        pytest.skip("micromamba is not installed, and Debian has no Gitea")
    folder, port = DOWNLOADS / "gitea", free_port()
    download_once("gitea", [installer, "create", "-qy", "-p", str(folder), "-c", "conda-forge", "gitea=1.25"])
    (settings := tmp_path / "app.ini").write_text(SETTINGS.format(user=getpass.getuser(), port=port))
    command = [folder / "bin/gitea", "--work-path", tmp_path / "gitea", "--config", settings]
    user = "admin user create --username ann --password a-long-password --email a@example.com --access-token --admin"
    subprocess.run([*command, "migrate"], check=True, capture_output=True)
    said = subprocess.run([*command, *user.split()], check=True, capture_output=True, text=True).stdout
    with Listening([*command, "web"], port) as server:
        server.token = next(line for line in said.splitlines() if "token" in line).split()[-1]
        yield server


def test_a_client_works_in_gitea(gitea, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "a long passphrase for the tests")
    run_kota("secret", "set", "GITEA", stdin=gitea.token)
    url = f"{gitea.url}/swagger.v1.json"
    run_kota("add", "git", "--openapi", url, "--header", "Authorization: token ${secret:GITEA}")
    run_kota("refresh", "git")
    operations = sum(map(len, json.loads(fetch(url)[2])["paths"].values()))
    with StdioClient() as client:
        assert sum(name.startswith("git__") for name in client.tools()) == operations > 400
    with StdioClient("--view", "search") as client:
        for query, tool in (("create a repository", "createCurrentUserRepo"), ("create an issue", "issueCreateIssue")):
            assert tool in json.dumps(client.call("kota_search", query=query))
        assert client.value("git__createCurrentUserRepo", name="notes")["full_name"] == "ann/notes"
        repo = {"owner": "ann", "repo": "notes"}
        for title in "abc":
            client.value("git__issueCreateIssue", title=title, **repo)
        file = {"filename": "a.txt", "text": "hello"}
        attached = client.value("git__issueCreateIssueAttachment", index=1, attachment=file, **repo)
        assert fetch(attached["browser_download_url"])[2] == b"hello"
        first, last = (client.call("git__issueListIssues", limit=2, page=n, **repo)["content"] for n in (1, 2))
        assert "page=2" in first[1]["text"]
        assert last[1]["text"] == "X-Total-Count: 3"
        assert sorted(each["title"] for page in (first, last) for each in json.loads(page[0]["text"])) == list("abc")
        created = client.value("git__repoCreateFile", filepath="docs/a b.csv", content="YSxiCjEsMgo=", **repo)
        assert created["content"]["path"] == "docs/a b.csv"
        assert client.call("git__repoGetRawFile", filepath="docs/a b.csv", **repo)["content"][0]["text"] == "a,b\n1,2\n"
        assert "X-HasMore: false" in client.call("git__repoGetAllCommits", **repo)["content"][1]["text"]
        assert client.value("git__repoEdit", **repo)["name"] == "notes"
