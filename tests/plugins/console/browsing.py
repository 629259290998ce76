"""Chromium on the console."""

import contextlib
import os

from playwright.sync_api import sync_playwright
from support.servers import QUIET_CHROMIUM, need


@contextlib.contextmanager
def browsing(url, **options):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            args=QUIET_CHROMIUM, executable_path=need("chromium"), chromium_sandbox=os.geteuid() != 0
        ).new_page(**options)
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith(url.partition("/ui")[0]) or problems.append(request.url)
        )
        page.goto(url)
        yield page
        assert not problems and not page.locator("img[src=x]").count()
