"""The panel in Notebook 6, with Colab's library versions. Run by .ci/check-colab."""

import socket

import IPython
import ipywidgets
from playwright.sync_api import expect

SETUP_CELL = """%load_ext nbmagic
import nbmagic
raw_phones = nbmagic.datasets.make_phones(200)
phones = raw_phones[["ram", "battery_power", "five_g"]].rename(columns={"ram": "ram $5_$10"})
phones["dear"] = raw_phones.price_range > 1
"""
MAGIC_CELL = "# a remark\n%%mixednb phones -t dear\ncv = 2\nmax_pairs = 0"


def test_magic_and_panel_in_notebook_6(start_server, context, make_panel_page):
    assert (IPython.version_info[0], ipywidgets.version_info[0]) == (7, 7)
    # Notebook 6 does not support --port=0.
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    server, page = start_server("notebook", f"--port={port}"), context.new_page()
    # The front end requests the kernel's widget state on load, and drops widgets created meanwhile.
    with page.expect_console_message(lambda message: "Control comm" in message.text):
        server.visit(page, "notebooks", server.write_notebook(SETUP_CELL, MAGIC_CELL, MAGIC_CELL))
    page.evaluate("() => new Promise(done => Jupyter.notebook.kernel.kernel_info(done))")
    page.evaluate("() => Jupyter.notebook.execute_all_cells()")
    first, second = (make_panel_page(page.locator(".code_cell").nth(index)) for index in (1, 2))
    initial_state = second.get_state()
    first.run_smoke_test()
    second.assert_state(initial_state)
    expect(page.locator(".nbp .MathJax, .output_stderr, .output_error")).to_have_count(0)
