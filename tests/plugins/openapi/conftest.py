import sys
from pathlib import Path

import pytest
from support.fake_services.raw_replies import RawReplies
from support.servers import Listening, free_port


@pytest.fixture(scope="session")
def app():
    port = free_port()
    with Listening([sys.executable, Path(__file__).with_name("echoing_app.py"), port], port) as server:
        yield server


@pytest.fixture
def service():
    with RawReplies() as service:
        yield service
