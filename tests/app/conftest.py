import os
import shutil
from contextlib import ExitStack
from threading import Thread

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from waitress.server import create_server

import longnote
from tests.support.files import write_csv
from tests.support.pages import NOTES, PATIENTS, TOKEN, site_of


@pytest.fixture(scope="session")
def first_folder(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    options = {"out": folder / "out", "model": tiny_model()}
    patients = write_csv(folder / "patients.csv", PATIENTS)
    longnote.audit(pd.DataFrame(NOTES), keep_column="ward", patients=patients, budget=3, **options)
    longnote.index(**options)
    return folder / "out"


@pytest.fixture
def out(first_folder, tmp_path):
    """A folder with three alerts and an index."""
    return shutil.copytree(first_folder, tmp_path / "out")


@pytest.fixture
def site(out):
    return site_of(out)


@pytest.fixture
def address(site):
    server = create_server(site, host="127.0.0.1", port=0)
    (thread := Thread(target=server.run, daemon=True)).start()
    yield f"http://127.0.0.1:{server.effective_port}/?token={TOKEN}"
    server.task_dispatcher.shutdown()
    server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
    thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("LONGNOTE_REQUIRE_BROWSER") else pytest.skip)("Install chromium.")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[only_loopback])


@pytest.fixture
def visit(browser):
    """Open an address as another person would. The test fails on a dialog, a script's error or a foreign request."""
    faults = []

    def open_page(address):
        context = stack.enter_context(browser.new_context(viewport={"width": 1366, "height": 680}))
        page, origin = context.new_page(), address.partition("/?")[0]
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []
