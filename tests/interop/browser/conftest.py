"""The dashboard in real Chromium."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from perfstore.demo.authority import Authority
from tests.support.scene import publish_scene
from tests.support.store import StoreProcess
from tests.support.troubles import publish_troubles


@pytest.fixture(scope="package")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture(scope="package")
def scene(tmp_path_factory):
    home = tmp_path_factory.mktemp("scene")
    with StoreProcess(home / "store", Authority(home / "ca"), "--local-ui", "0") as store:
        publish_scene(store)
        publish_troubles(store)
        yield store


@pytest.fixture
def store(tmp_path, authority):
    with StoreProcess(tmp_path / "store", authority, "--local-ui", "0") as process:
        yield process


@pytest.fixture
def new_tab(browser):
    """Opens a tab in which any dialog, script error or request to another site fails the test."""
    troubles = []

    def new_tab(store, caller=None, **options):
        """With a `caller`, the tab has that certificate and uses the store's HTTPS port."""
        home = store.url if caller else store.local_ui
        options = {"viewport": {"width": 1400, "height": 900}, **options}
        if caller:
            certificate = {"origin": home, "certPath": caller.cert, "keyPath": caller.key}
            # Chromium cannot be given the tests' own CA.
            options |= {"client_certificates": [certificate], "ignore_https_errors": True}
        tab = contexts.enter_context(browser.new_context(base_url=home, **options)).new_page()
        if not caller and (login := getattr(store, "local_login", None)):
            tab.context.request.get(login.replace("/?", "/v1/whoami?"))
        tab.set_default_timeout(60_000)
        tab.on("dialog", troubles.append)
        tab.on("pageerror", troubles.append)
        tab.on(
            "console", lambda line: "Security Policy" in line.text and troubles.append(line.text)
        )
        tab.on("request", lambda sent: sent.url.startswith(home) or troubles.append(sent.url))
        return tab

    with ExitStack() as contexts:
        yield new_tab
    assert troubles == []
