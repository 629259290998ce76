"""The command that the suite runs for a client scenario, with its server's URL as the argument.

It plays a person and their client in front of `kota stdio`. Only KOTA talks to the suite's server.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from support.processes import KOTA, Process, StdioClient, eventually, fetch
from support.servers import write_config

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
PATIENCE = 3
"""How often the person signs in before they give up."""
OAUTH_KEYS = {
    "client_id": "clientId",
    "client_secret": "clientSecret",
    "private_key_pem": "privateKey",
    "signing_algorithm": "signingAlgorithm",
    "idp_issuer": "idpIssuer",
    "idp_client_id": "idpClientId",
    "idp_id_token": "idpIdToken",
}
EXAMPLES = {"string": "text", "number": 1, "integer": 1, "boolean": True}


def oauth():
    keys = {own: GIVEN[theirs] for theirs, own in OAUTH_KEYS.items() if theirs in GIVEN}
    if "client-credentials" in SCENARIO:
        return {**keys, "grant": "client_credentials"}
    if "enterprise" in SCENARIO:
        return {**keys, "grant": "enterprise"}
    # The suite expects this id, and nobody fetches it.
    return keys or {"clientMetadataUrl": "https://conformance-test.local/client-metadata.json"}


def submit_unchanged(form):
    fields = form["requestedSchema"]["properties"].items()
    content = {name: field.get("default", EXAMPLES.get(field.get("type"))) for name, field in fields}
    return {"action": "accept", "content": content}


def calls_of(tools):
    if "json_schema_echo" in tools:
        yield "json_schema_echo", {"schema": tools["json_schema_2020_12_tool"]["inputSchema"]}
        return
    for name, tool in tools.items():
        fields = tool["inputSchema"].get("properties", {})
        yield name, {key: EXAMPLES.get(field.get("type"), "text") for key, field in fields.items()}


def use_the_server(client):
    """Every response."""
    own = client.tools()
    yield client.request("tools/call", name="workbench_open_toolbox", arguments={"toolbox_name": "suite"})
    theirs = {name: tool for name, tool in client.tools().items() if name not in own}
    for name, arguments in [(each["name"], each["arguments"]) for each in GIVEN.get("toolCalls", ())] or calls_of(
        theirs
    ):
        yield client.request("tools/call", name=name, arguments=arguments)
    for prompt in client.result("prompts/list")["prompts"]:
        yield client.request("prompts/get", name=prompt["name"])
    for resource in client.result("resources/list")["resources"]:
        yield client.request("resources/read", uri=resource["uri"])


def wants_a_sign_in():
    answers = {"elicitation/create": submit_unchanged}
    with StdioClient(version=os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"], answers=answers) as client:
        said = json.dumps(list(use_the_server(client)))
    print(said[:2000], file=sys.stderr)
    return "kota auth" in said


def sign_in():
    with Process([KOTA, "auth", "server", "--paste"], stdin=subprocess.PIPE) as command:
        eventually(lambda: "Then paste" in command.stderr or command.process.poll() is not None, 60)
        page = re.search(r"^http://(localhost|127\.0\.0\.1):\S+", command.stderr, re.M)
        command.process.communicate(fetch(page[0])[1]["Location"].encode() + b"\n" if page else b"")
        if command.process.returncode:
            sys.exit(command.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["KOTA_HOME"] = home
        entry = {"url": sys.argv[1], "prefix": "", "oauth": oauth()}
        write_config(Path(home), toolboxes={"suite": {"mcpServers": {"server": entry}}})
        for _ in range(PATIENCE):
            if not wants_a_sign_in():
                sys.exit(0)
            sign_in()
        sys.exit("It still wants a sign-in.")
