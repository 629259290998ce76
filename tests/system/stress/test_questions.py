"""A yes belongs to one question, and an unanswered one holds nothing up."""

import os
import signal

import pytest
from support.processes import STATELESS, Serving, StdioClient, eventually, resident_pid
from support.servers import scripted, write_config
from system.team.access_table import new_token

pytestmark = pytest.mark.plugins("policy", "tokens")

YES = {"action": "accept", "content": {}}


@pytest.fixture(autouse=True)
def _confirmed_tools(kota_home):
    (kota_home / "kota.toml").write_text('max_requests_per_caller = 2\n[policy]\nconfirm = ["*mirror", "*ask"]')
    write_config(kota_home, {"up": scripted(era="stateless")})


class SlowUser(StdioClient):
    def _hear(self, message):
        self.heard.append(message)

    def questions(self):
        return [each["id"] for each in self.heard if each["method"] == "elicitation/create"]

    def answer(self, question, result):
        self._send({"jsonrpc": "2.0", "id": question, "result": result}, None)


def test_a_late_yes_to_a_dead_gateway_confirms_nothing():
    arguments = {"result": {"content": []}}
    with SlowUser(answers={"elicitation/create": None}) as client:
        first = client.begin("tools/call", name="up__mirror", arguments=arguments)
        (stale,) = eventually(client.questions)
        os.kill(resident_pid(), signal.SIGKILL)
        assert "error" in first.result(20)
        assert eventually(lambda: client.notifications("notifications/cancelled"))[0]["requestId"] == stale
        second = client.begin("tools/call", name="up__mirror", arguments=arguments)
        (fresh,) = eventually(lambda: client.questions()[1:])
        client.answer(stale, YES)
        client.answer(fresh, {"action": "cancel"})
        assert "got no answer" in str(second.result(20))


def test_a_tool_that_asks_its_own_question_is_confirmed_once():
    asked = []
    with StdioClient(version=STATELESS, answers={"elicitation/create": lambda q: asked.append(q) or YES}) as client:
        assert client.value("up__ask") == YES
    assert [each["message"] for each in asked] == ["Run up__ask?", "Name?"]


def test_a_refusal_is_not_put_in_the_users_mouth():
    with StdioClient(answers={"elicitation/create": lambda _: {"action": "decline"}}) as client:
        said = client.error("up__mirror")
    assert "declined" in said and "nobody to ask" in said


def test_abandoned_questions_hold_no_slot():
    token = new_token("one", "--concurrency", "1")
    with Serving() as server:
        client = server.client(token=token, version=STATELESS, answers={"elicitation/create": lambda _: YES})
        for _ in range(4):
            assert client.begin("tools/call", name="up__mirror").result(20)["result"]["resultType"] == "input_required"
        assert client.value("up__echo") == {}
        slow = {"seconds": 60, "result": {}}
        asked = client.begin("tools/call", name="up__mirror", arguments=slow).result(20)["result"]
        retry = {"requestState": asked["requestState"], "inputResponses": dict.fromkeys(asked["inputRequests"], YES)}
        client.begin("tools/call", name="up__mirror", arguments=slow, **retry)
        eventually(lambda: "Concurrency limit" in str(client.request("tools/call", name="up__echo")))
