import base64
import hashlib
import hmac
import json
import time

import pytest
from support.fake_services.gateways import events, snapshot, start, webhook_client
from support.fake_services.openapi import DescribedService
from support.fake_services.server import page, route
from support.fake_services.troubles import OAuthTroubles

UUID = "0b0e7a52-6c1f-4a3e-9d57-2f1c8e4b7a10"
HOUR = 3_600_000
COMMON = {"user_id": 1, "created_at": "2031-03-12T06:05:00.000Z", "updated_at": "2031-03-12T06:05:00.000Z"}
COMMON["score_state"] = "SCORED"
TIMED = COMMON | {"start": "2031-03-11T22:00:00.000Z", "end": "2031-03-12T06:00:00.000Z", "timezone_offset": "+01:00"}
EFFORT = {"strain": 9.8765, "kilojoule": 8368.0, "average_heart_rate": 70, "max_heart_rate": 150}
STAGES = {"in_bed": 8, "awake": 1, "no_data": 0, "light_sleep": 3, "slow_wave_sleep": 2, "rem_sleep": 2}
NEED = ("baseline", "need_from_sleep_debt", "need_from_recent_strain", "need_from_recent_nap")
SLEEP = {
    "stage_summary": {f"total_{stage}_time_milli": hours * HOUR for stage, hours in STAGES.items()}
    | {"sleep_cycle_count": 4, "disturbance_count": 6},
    "sleep_needed": {f"{part}_milli": hours * HOUR for part, hours in zip(NEED, (8, 1, 0, -1), strict=True)},
}
RECOVERY = {"user_calibrating": False, "recovery_score": 61, "resting_heart_rate": 55, "hrv_rmssd_milli": 48.26}
ZONES = {f"zone_{zone}_milli": HOUR // 6 for zone in ("zero", "one", "two", "three", "four", "five")}
WORKOUT = EFFORT | {"percent_recorded": 100, "zone_durations": ZONES}
RECORDS = {
    "cycle": TIMED | {"id": 7, "score": EFFORT},
    "sleep": TIMED | {"id": UUID, "cycle_id": 7, "nap": False, "score": SLEEP},
    "recovery": COMMON | {"cycle_id": 7, "sleep_id": UUID, "score": RECOVERY},
    "workout": TIMED | {"id": UUID, "sport_name": "running", "score": WORKOUT},
}


class Whoop(DescribedService):
    key, base_path = "whoop", "/developer/v2"

    def __init__(self):
        super().__init__()
        self.records = {kind: [record] for kind, record in RECORDS.items()}

    def token(self, form):
        assert "offline" in (form if form["grant_type"] == "refresh_token" else self.asked)["scope"].split()
        return super().token(form)

    @route("GET", "(?:/activity)?/(cycle|recovery|sleep|workout)")
    def collection(self, request, kind):
        assert int(request.query["limit"]) <= 25
        records, token = page(self.records[kind], request.query.get("nextToken"), request.query["limit"])
        return {"records": records} | ({"next_token": token} if token else {})

    @route("GET", f"(?:/activity)?/(cycle|sleep|workout)/(?:7|{UUID})")
    def one(self, request, kind):
        return RECORDS[kind]

    @route("GET", "/cycle/7/(sleep|recovery)")
    def of_cycle(self, request, kind):
        return RECORDS[kind]

    @route("GET", "/user/profile/basic")
    def profile(self, request):
        return {"user_id": 1, "email": "me@example.com", "first_name": "First", "last_name": "Last"}

    @route("GET", "/user/measurement/body")
    def body(self, request):
        return {"height_meter": 1.8, "weight_kilogram": 75.0, "max_heart_rate": 190}


@pytest.fixture
def service():
    with Whoop() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(OAuthTroubles):
    tool = "whoop_get_recovery"


def test_each_record_is_flat_and_the_same_by_every_route(client):
    (cycle,), (sleep,), (recovery,), (workout,) = (
        client.value(f"whoop_get_{kind}")["records"] for kind in ("cycles", "sleep", "recovery", "workouts")
    )
    assert (cycle["strain"], cycle["kcal"], cycle["start"]) == (9.9, 2000, "2031-03-11T23:00:00+01:00")
    assert (sleep["rem_sleep_minutes"], sleep["sleep_needed_minutes"], sleep["cycle_id"]) == (120, 480, 7)
    assert (recovery["recovery_score"], recovery["hrv_ms"]) == (61, 48.3)
    assert (workout["sport_name"], workout["zone_two_minutes"]) == ("running", 10)
    assert client.value("whoop_get_cycle_by_id", cycle_id=7) == cycle
    assert client.value("whoop_get_cycle_sleep", cycle_id=7) == client.value("whoop_get_sleep_by_id", id=UUID) == sleep
    assert client.value("whoop_get_cycle_recovery", cycle_id=7) == recovery
    assert client.value("whoop_get_workout_by_id", id=UUID) == workout
    assert client.value("whoop_get_profile")["email"] == "me@example.com"
    assert client.value("whoop_get_body_measurements")["max_heart_rate"] == 190


def test_pages_of_25_with_unscored_and_unfinished_records(client, service):
    open_cycle = {name: value for name, value in TIMED.items() if name != "end"} | {"score_state": "PENDING_SCORE"}
    service.records["cycle"] = [open_cycle | {"id": n} for n in range(1, 71)]
    first = client.value("whoop_get_cycles", start="2031-01-01", end="2031-03-12", limit=60)
    query = service.requests[-1].query
    assert (query["start"], query["end"]) == ("2030-12-31T23:00:00.000Z", "2031-03-12T23:00:00.000Z")
    rest = client.value("whoop_get_cycles", cursor=first["next_cursor"])
    assert [each["id"] for each in first["records"] + rest["records"]] == list(
        range(1, 71)
    ) and "next_cursor" not in rest
    assert rest["records"][-1] == {"id": 70, "start": "2031-03-11T23:00:00+01:00", "score_state": "PENDING_SCORE"}
    service.records["cycle"] = []
    assert client.value("whoop_get_cycles") == {"records": []}


def test_its_own_header_tells_how_long_to_wait(client, service):
    service.faults = [(429, b"", {"X-RateLimit-Reset": "45"})]
    assert "Try again in 45 s" in client.error("whoop_get_profile")


def test_a_snapshot_has_the_latest_records(kota, service):
    state = snapshot(kota, service)["whoop"]
    assert state.keys() == {"recovery", "sleep", "cycle"} and state["recovery"]["recovery_score"] == 61


def test_a_webhook_is_verified_and_its_id_leads_to_the_record(kota, service):
    client = webhook_client(kota, service, "the-app-secret")
    body = json.dumps({"user_id": 1, "id": UUID, "type": "sleep.updated", "trace_id": "t1"})

    def post(secret="the-app-secret", age=0):
        stamp = str(int(time.time() - age) * 1000)
        signature = base64.b64encode(hmac.new(secret.encode(), (stamp + body).encode(), hashlib.sha256).digest())
        return client.post(
            "/webhooks/whoop", body, {"X-WHOOP-Signature": signature, "X-WHOOP-Signature-Timestamp": stamp}
        )[0]

    assert [post("other"), post(age=86_400), post(), post(age=60)] == [401, 401, 200, 200]
    assert events(client) == [("whoop", "sleep.updated")]
    (event,) = client.value("webhooks_get_events", include_payload=True)["events"]
    assert client.value("whoop_get_sleep_by_id", id=event["payload"]["id"])["cycle_id"] == 7


def test_a_page_that_fails_keeps_those_before_it(client, service):
    service.records["cycle"] *= 30
    service.fault_for = lambda request: "nextToken" in request.query and (500, b"")
    found = client.value("whoop_get_cycles", limit=30)
    assert (len(found["records"]), found["next_cursor"]) == (25, "after-25") and "500" in found["partial"]


def test_a_snapshot_names_the_part_that_failed(kota, service):
    service.fault_for = lambda request: "sleep" in request.path and (403, b"")
    found = snapshot(kota, service)["whoop"]
    assert found["recovery"]["recovery_score"] == 61 and "denied" in found["sleep"]["unavailable"]
