import json
import os
import re
import secrets
import subprocess
import sys
import time
from itertools import count

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect

TIMEOUT_SECONDS = int(os.environ.get("NBMAGIC_TEST_TIMEOUT", 180))
# Faster than ".nbp-panel", which Playwright matches against each element of the report.
PANEL_XPATH = "//div[contains(concat(' ', @class, ' '), ' nbp-panel ')]"
LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "completer-extension/manager": {"providerTimeout": TIMEOUT_SECONDS * 1000},
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A function that executes code in a real kernel, asserts success and returns the messages."""
    directory = tmp_path_factory.mktemp("kernel")
    manager, client = start_new_kernel(
        startup_timeout=TIMEOUT_SECONDS,
        cwd=directory,
        env=os.environ | {"IPYTHONDIR": str(directory)},
    )

    def run(code, **metadata):
        messages, client.session.metadata = [], metadata
        reply = client.execute_interactive(
            code, timeout=TIMEOUT_SECONDS, output_hook=messages.append
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return messages

    def evaluate(expression):
        messages = run(f"print(__import__('json').dumps({expression}))")
        return json.loads(
            "".join(
                message["content"]["text"]
                for message in messages
                if message["msg_type"] == "stream"
            )
        )

    run.evaluate, run.manager, run.client = evaluate, manager, client
    try:
        run("%load_ext nbmagic")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


class JupyterServer:
    """A Jupyter server on the loopback interface, with isolated settings and a token."""

    def __init__(self, root_directory, module, *flags):
        self.root_directory, self.token, self.notebook_ids = (
            root_directory,
            secrets.token_hex(16),
            count(),
        )
        directory_variables = (
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_RUNTIME_DIR",
            "JUPYTER_DATA_DIR",
            "IPYTHONDIR",
        )
        directory_variables += ("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR")
        environment = {name: str(root_directory / f".{name}") for name in directory_variables}
        for plugin, settings in LAB_SETTINGS.items():
            path = (
                root_directory
                / ".JUPYTERLAB_SETTINGS_DIR/@jupyterlab"
                / f"{plugin}.jupyterlab-settings"
            )
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(settings))
        with (root_directory / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    module,
                    "--no-browser",
                    "--allow-root",
                    "--ip=127.0.0.1",
                    *flags,
                ],
                cwd=root_directory,
                env=os.environ | environment | {"JUPYTER_TOKEN": self.token},
                stdout=log,
                stderr=log,
            )

    def wait_until_ready(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            for info in (self.root_directory / ".JUPYTER_RUNTIME_DIR").glob("??server-*.json"):
                if (text := info.read_text()).endswith("}"):
                    self.url = json.loads(text)["url"]
                    return
            time.sleep(0.1)
        pytest.fail((self.root_directory / "server.log").read_text())

    def write_notebook(self, *cells):
        """Write a notebook with the given code `cells` and return its file name."""
        name = f"notebook{next(self.notebook_ids)}.ipynb"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source) for source in cells]
        )
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.root_directory / name)
        return name

    def visit(self, page, route, name):
        page.goto(f"{self.url}{route}/{name}?token={self.token}")


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    servers = []

    def start_server(module, *flags):
        servers.append(JupyterServer(tmp_path_factory.mktemp(module), module, *flags))
        servers[-1].wait_until_ready()
        return servers[-1]

    yield start_server
    for server in servers:
        server.process.terminate()
        server.process.wait(TIMEOUT_SECONDS)


@pytest.fixture(scope="session")
def server(start_server):
    """A server for JupyterLab, Notebook 7 and Voilà."""
    return start_server(
        "jupyterlab",
        "--port=0",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    )


@pytest.fixture(scope="module")
def context(browser):
    """A browser context 900 px wide, with access to the clipboard."""
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    context = browser.new_context(
        viewport={"width": 900, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(TIMEOUT_SECONDS * 1000)
    yield context
    context.close()


class PanelPage:
    """Page object for one cell's report and panel, in any front end."""

    def __init__(self, cell):
        self.cell, self.box = cell, cell.locator(PANEL_XPATH)
        self.headline = self.box.locator(".nbp-headline")
        # Playwright's strict mode fails if two reports are visible.
        self.report = cell.locator(".nbm-report:visible")

    def get_button(self, name):
        return self.box.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.get_button(name).click()

    def get_slider(self, name):
        return (
            self.box.locator(".nbp-slider:visible", has_text=name).locator("[tabindex='0']").first
        )

    def drag_slider(self, name, *fractions):
        """Drag a slider's handle through `fractions` of its track, in one gesture."""
        handle, mouse = self.get_slider(name), self.box.page.mouse
        handle.hover()
        track = handle.locator("xpath=ancestor::*[contains(@class, 'noUi-base')]").bounding_box()
        mouse.down()
        for fraction in fractions:
            mouse.move(track["x"] + fraction * track["width"], track["y"])
        mouse.up()

    def enter_text(self, label, text):
        text_input = self.box.get_by_label(label)
        text_input.fill(text)
        text_input.press("Enter")

    def open_view(self, view):
        self.click(view)
        selector = f".nbp-view.nbp-{view.split()[-1].lower()} :is(select, input, button)"
        # Not expect(), which takes an accessibility snapshot of the whole page on each retry.
        self.box.locator(selector).locator("visible=true").first.wait_for()

    def get_options(self):
        return self.box.locator(".nbp-option").all_text_contents()

    def assert_stale(self):
        self.box.get_by_text("Out of date").wait_for()

    def wait_until_current(self):
        expect(self.box.locator(".nbp-chips")).to_have_text(re.compile(r"^\s*\w+ findings?\s*$"))

    def refit(self):
        self.assert_stale()
        self.click("Refit")
        self.wait_until_current()

    def set_family(self, column, family):
        self.open_view("Columns")
        self.box.get_by_label(f"Family of {column}").select_option(label=family)

    def get_report_text(self):
        """Return the report's text as Playwright's `to_have_text` computes it."""
        return self.report.evaluate(
            """report => { const copy = report.cloneNode(true);
                copy.querySelectorAll('script, style').forEach(node => node.remove());
                return copy.textContent; }"""
        )

    def get_state(self):
        self.wait_until_current()
        return self.headline.text_content(), self.get_options(), self.get_report_text()

    def assert_state(self, state):
        headline, options, report = state
        self.wait_until_current()
        expect(self.headline).to_have_text(headline)
        expect(self.box.locator(".nbp-option")).to_have_text(options)
        expect(self.report).to_have_text(report)

    def assert_report_updates_after_ignoring(self, column):
        before = self.get_state()
        self.set_family(column, "ignore")
        self.refit()
        expect(self.report).not_to_have_text(before[-1])
        expect(self.report).to_contain_text(self.headline.text_content().split("”:")[1].strip())

    def get_pseudo_element_text(self):
        """Return the CSS ::before and ::after content of the visible widgets, such as icons."""
        return self.cell.locator(".jupyter-widgets:visible").evaluate_all(
            """all => all
                .flatMap(x => ['::before', '::after'].map(pseudo => getComputedStyle(x, pseudo)))
                .filter(x => x.content !== 'none' && x.display !== 'none').map(x => x.content)"""
        )

    def run_smoke_test(self):
        """Exercise a refit, a slider, a what-if edit, Download and Copy as cell."""
        self.assert_report_updates_after_ignoring("battery_power")
        self.open_view("Compare")
        self.get_slider("Threshold").press("Home")
        expect(self.box.get_by_text("so they are optimistic")).to_be_visible()
        self.open_view("Explain")
        self.box.get_by_label("Confident errors").select_option(index=1)
        ram = self.box.get_by_role("textbox", name="ram $5_$10", exact=True)
        ram.fill("9000")
        ram.press("Enter")
        expect(self.box.locator(".nbp-terms")).to_contain_text("ram $5_$10 9000")
        self.open_view("Export")
        self.click("Prepare download")
        with self.box.page.expect_download() as download:
            self.box.get_by_role("link", name="Download report.html").click()
        assert "ram $5_$10" in download.value.path().read_text(encoding="utf-8")
        self.open_view("Copy as cell")
        self.click("Copy")
        expect(self.get_button("Copied")).to_be_visible()
        cell_source = self.box.page.evaluate("() => navigator.clipboard.readText()")
        assert re.match(r"%%mixednb phones .*'battery_power'.*threshold = 0.01", cell_source, re.S)
        expect(self.box.locator(".nbp-error")).to_have_count(0)


@pytest.fixture(scope="session")
def make_panel_page():
    return PanelPage
