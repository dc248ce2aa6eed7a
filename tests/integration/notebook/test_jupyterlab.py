"""Browser tests of the panel in JupyterLab, Notebook 7 and Voilà, using Chromium.

Most tests share one page and kernel, and re-execute the cell to get a new panel.
"""

import json
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SETUP_CELL = """%load_ext nbmagic
import nbmagic
raw_phones = nbmagic.datasets.make_phones(200)
phones = raw_phones[["ram", "battery_power", "five_g", "pc"]]
phones = phones.rename(columns={"ram": "ram $5_$10"})
phones = phones.assign(dear=raw_phones.price_range > 1)
phones = phones.assign(rare=raw_phones.ram.rank(method="first") % 16 == 0)
phones = phones.assign(id=[f"P{row:04}" for row in range(200)], leak=phones.dear * 7)
books = nbmagic.datasets.make_books(150)[["description", "genres"]].assign(general=1)
mysteries = books[["description"]].assign(is_mystery=books.genres.astype(str).str.contains("Myst"))
mysteries["prize"] = raw_phones.pc.where(mysteries.is_mystery | (mysteries.index % 4 == 0))
"""
# Makes each refit wait until it is stopped.
BLOCK_REFIT_CODE = """from nbmagic.notebook.panel.refit import RefitTask
report_progress = RefitTask._report_progress
RefitTask._report_progress = lambda task, x: task.cancel_event.wait() and report_progress(task, x)
"""
MAGIC_CELL = """%%mixednb phones --target dear --as result --export phones.html
ignore = ["pc"]
title = "Dear phones"
class_names = {True: "dear"}
cv = 2
max_pairs = 0"""
VIEWS = (
    "Columns",
    "Compare",
    "Decide",
    "Explain",
    "Scorecard",
    "Findings",
    "Export",
    "Copy as cell",
)
IS_KERNEL_READY_JS = """() => window.jupyterapp?.shell.currentWidget?.sessionContext
    ?.session?.kernel?.status === 'idle' && !document.querySelector('#jupyterlab-splash')"""
FIND_OVERFLOW_JS = """box =>
    [box, ...box.querySelectorAll('.nbp-fragment, .nbm-scroll, .nbp-scores')]
    .filter(element => element.scrollWidth > element.clientWidth + 1)
    .map(element => `${element.className}: ${element.scrollWidth} in ${element.clientWidth}`)"""


class NotebookPage:
    def __init__(self, server, page, route, *cells):
        self.server, self.page, self.route = server, page, route
        self.name = server.write_notebook(SETUP_CELL, *cells)
        self.visit()
        self.run_command("notebook:run-cell")

    def visit(self):
        self.server.visit(self.page, self.route, self.name)
        self.page.wait_for_function(IS_KERNEL_READY_JS)
        self.page.evaluate("() => jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def run_command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)",
            [name, arguments],
        )

    def select_cell(self, index):
        self.page.evaluate(
            """index => { const book = jupyterapp.shell.currentWidget.content;
                       book.activeCellIndex = index; return book.scrollToItem(index); }""",
            index,
        )
        # XPath is native. For CSS, Playwright visits every element in search of shadow roots.
        return self.page.locator(
            f"//div[@data-windowed-list-index='{index}'][contains(@class, 'jp-CodeCell')]"
        )

    def execute_code(self, code):
        self.page.evaluate(
            """code => jupyterapp.shell.currentWidget.sessionContext.session.kernel
                .requestExecute({code}).done.then(() => null)""",
            code,
        )

    def run_cell(self, index, source=None):
        """Execute cell `index`, with a new `source` if given, and return its locator."""
        cell = self.select_cell(index)
        if source is not None:
            self.page.evaluate(
                """source => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel
                    .setSource(source)""",
                source,
            )
        self.run_command("notebook:run-cell")
        return cell

    def read_saved_report(self, index):
        self.run_command("docmanager:save")
        cells = json.loads((self.server.root_directory / self.name).read_text(encoding="utf-8"))[
            "cells"
        ]
        return "".join(cells[index]["outputs"][0]["data"]["text/html"])


@pytest.fixture(scope="module")
def lab(server, context):
    page = context.new_page()
    yield NotebookPage(
        server, page, "lab/tree", MAGIC_CELL, "%%mixednb phones\ncv = 2\nmax_pairs = 0", ""
    )
    page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
    page.close()


@pytest.fixture
def panel(lab, make_panel_page):
    return make_panel_page(lab.run_cell(1))


def test_fix_ignores_double_click_and_undoes_in_any_order(panel):
    initial_state = panel.get_state()
    panel.open_view("Findings")
    rows = panel.box.locator(".nbp-findings .nbp-table > *")
    identifier = rows.filter(has_text="identifier")
    expect(rows.first).to_contain_text("leak")
    order = [*rows.locator(".nbp-chip").all_text_contents()[:-1], "identifier: overridden"]
    identifier.get_by_role("button", name="Use anyway").dblclick(delay=60)
    expect(rows.locator(".nbp-chip")).to_have_text(order)
    panel.wait_until_current()
    assert "keep = ['id']  ✕" in panel.get_options()
    panel.click("Undo")
    panel.assert_state(initial_state)

    rows.first.get_by_role("button", name="Use anyway").click()
    rows.filter(has_text="used as requested").get_by_role("button", name="Leave out").click()
    leak_chips = rows.locator(".nbp-chip", has_text="leak")
    expect(leak_chips).to_have_text(["leak: fixed"])
    expect(panel.box.locator(".nbp-option", has_text="keep")).to_have_count(0)
    for status in ("leak: overridden", "leak"):
        panel.click("Undo fix")
        expect(leak_chips).to_have_text([status])
    panel.assert_state(initial_state)


def test_target_change_restores_and_displays_options(lab, panel):
    panel.open_view("Compare")
    panel.get_slider("Threshold").press("Home")
    panel.assert_stale()
    before = panel.get_options()
    target = panel.box.get_by_label("Target")
    for key in ("ArrowUp", "ArrowUp", "ArrowDown", "ArrowDown"):
        target.press(key)
        selected_target = target.input_value()
        if selected_target != "dear":
            expect(
                panel.box.get_by_text(f"Refit to see this for “{selected_target}”")
            ).to_be_visible()
            expect(panel.headline).to_contain_text("Last fit, for “dear”")
    expect(panel.box.locator(".nbp-option")).to_have_text(before)

    target.select_option(label="rare")
    panel.refit()
    expect(panel.headline).to_contain_text("For “rare”")
    panel.open_view("Findings")
    panel.click("Balance classes")
    expect(panel.get_button("balance = True ✕")).to_be_visible()
    panel.wait_until_current()
    target.select_option(label="five_g")
    expect(panel.get_button("balance = True ✕")).to_be_hidden()
    target.select_option(label="rare")
    panel.click("balance = True ✕")
    expect(panel.get_button("balance = True ✕")).to_be_hidden()
    panel.wait_until_current()


def test_sliders_update_leaderboard_and_reset_to_learned_weights(panel):
    panel.open_view("Compare")
    leaderboard, weights = (
        panel.box.locator(".nbp-leaderboard"),
        panel.box.locator(".nbp-card .nbp-grid"),
    )
    expect(leaderboard).to_contain_text("weighted")
    learned_weights, scores = weights.text_content(), leaderboard.text_content()
    panel.get_slider("bernoulli").press("End")
    expect(leaderboard).not_to_have_text(scores)
    panel.set_family("battery_power", "ignore")
    panel.refit()
    panel.open_view("Compare")
    expect(panel.box.get_by_text("so they are optimistic")).to_be_visible()
    tuned_scores = leaderboard.text_content()
    panel.click("Reset sliders")
    expect(leaderboard).not_to_have_text(tuned_scores)
    expect(panel.box.get_by_text("optimistic")).to_have_count(0)
    panel.set_family("battery_power", "automatic")
    panel.open_view("Compare")
    expect(weights).to_have_text(learned_weights)
    expect(leaderboard).to_have_text(scores)


def test_undo_fix_restores_the_edits_before_it(panel):
    panel.open_view("Findings")
    panel.box.get_by_role("button", name="Use anyway").first.click()
    expect(panel.box.get_by_text("leak: overridden")).to_be_visible()
    panel.set_family("leak", "bernoulli")
    panel.click("leak")
    expect(panel.box.locator(".nbp-selected")).to_have_text("leak")
    panel.box.get_by_label("Monotonic constraint").select_option(label="increasing")
    expect(panel.box.locator(".nbp-option", has_text="monotone")).to_be_visible()
    panel.refit()
    options = panel.get_options()
    panel.open_view("Findings")
    panel.box.locator(".nbp-table > *", has_text="leak: overridden").get_by_text(
        "Leave out"
    ).click()
    expect(panel.box.get_by_text("leak: fixed")).to_be_visible()
    panel.click("Undo fix")
    expect(panel.box.locator(".nbp-option")).to_have_text(options)


def test_stopped_fix_is_pending(lab, panel):
    panel.box.get_by_label("Target").select_option(label="rare")
    panel.refit()
    panel.open_view("Findings")
    lab.execute_code(BLOCK_REFIT_CODE)
    panel.click("Balance classes")
    panel.click("Stop")
    expect(panel.box.locator(".nbp-error")).to_contain_text("The fit was stopped")
    lab.execute_code("RefitTask._report_progress = report_progress")
    expect(panel.box.get_by_text("imbalance:")).to_have_text("imbalance: refit pending")
    panel.refit()
    expect(panel.box.get_by_text("imbalance:")).to_have_text("imbalance: balance applied")


def test_costs_and_selection_rate_are_both_kept(panel):
    panel.open_view("Decide")
    tiles, cost_label = panel.box.locator(".nbp-tiles"), "Misclassification cost of dear"
    for cost, threshold in (("499", "0.002"), ("5", "0.17")):
        panel.enter_text(cost_label, cost)
        expect(panel.box.locator(".nbp-readout:visible")).to_have_text(threshold)
    panel.drag_slider("Selection rate", 19 / 99)
    expect(tiles).to_contain_text("20% selection rate")
    panel.refit()
    expect(panel.report).to_contain_text("Always answering “dear” costs less")
    old_text = tiles.text_content()
    panel.enter_text(cost_label, "9")
    expect(tiles).not_to_have_text(old_text)
    expect(tiles).to_contain_text("20% selection rate")
    panel.refit()
    panel.get_slider("Selection rate").press("End")
    expect(tiles).to_contain_text("100% selection rate")
    expect(panel.box.get_by_text("which need a refit")).to_have_count(0)
    panel.open_view("Copy as cell")
    expect(panel.box.locator("pre")).to_contain_text(
        re.compile(r"threshold = .*costs = \{True: 9", re.S)
    )


def test_undo_reverts_one_action_and_its_comparison(panel):
    target, initial_state = panel.box.get_by_label("Target"), panel.get_state()
    for label in ("rare", "five_g"):
        target.select_option(label=label)
    for label in ("rare", "dear"):
        panel.click("Undo")
        expect(target).to_have_value(label)
    panel.set_family("battery_power", "ignore")
    panel.refit()
    changes = panel.box.get_by_text("Since the previous fit")
    expect(changes).to_be_visible()
    panel.click("Undo")
    panel.assert_state(initial_state)
    panel.open_view("Compare")
    readout = panel.box.locator(".nbp-readout:visible")
    for fractions, threshold in (((0.4, 0.2, 0), "0.01"), ((0.3, 0.6, 1), "0.99")):
        panel.drag_slider("Threshold", *fractions)
        expect(readout).to_have_text(threshold)
    expect(changes).to_have_count(0)
    for threshold in ("0.01", "0.50"):
        panel.click("Undo")
        expect(readout).to_have_text(threshold)
    panel.assert_state(initial_state)


def test_executing_cell_again_logs_no_script_error(lab, panel, make_panel_page):
    errors = []
    lab.page.on("pageerror", lambda error: errors.append(error.message))
    panel.open_view("Columns")
    make_panel_page(lab.run_cell(1)).open_view("Columns")
    assert [message for message in errors if "getBoundingClientRect" in message] == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("%mixednb phones -t dear\nignore = ['pc']", "Write %%mixednb"),
        ("%%mixednb phones -t dear\ndrop = ['pc']", "Did you mean 'ignore'?"),
    ],
)
def test_misplaced_or_misnamed_option_shows_error(lab, source, message):
    expect(lab.run_cell(3, source).locator(".jp-OutputArea")).to_contain_text(message)


def test_sentence_ignores_other_columns(lab, make_panel_page):
    panel = make_panel_page(
        lab.run_cell(3, "%%mixednb mysteries -t is_mystery\ncv = 2\nmax_pairs = 0")
    )
    panel.click("Try a sentence")
    assert panel.box.locator(".nbp-tabs").bounding_box()["height"] < 40  # All nine in one row.
    panel.box.get_by_role("textbox", name="Sentence").fill("Detectives, murders and alibis")
    terms = panel.box.locator(".nbp-terms")
    expect(terms).to_contain_text("Predicted: True")
    expect(terms.locator(".nbp-term b").first).to_have_text(
        re.compile("^(detectives|murders|alibis)$")
    )
    expect(terms).not_to_contain_text("prize")


def test_refit_preserves_scroll_open_sections_and_edits(lab, panel):
    expect(panel.cell.get_by_role("button", name="in the panel below")).to_be_visible()
    panel.set_family("battery_power", "ignore")
    panel.open_view("Explain")
    panel.box.get_by_label("Confident errors").select_option(index=1)
    panel.box.get_by_label("Variant").select_option(label="gaussian")
    ram = panel.box.get_by_role("textbox", name="ram $5_$10", exact=True)
    for value, expected_label in (("1000", "False"), ("4000", "dear")):
        ram.fill(value)
        ram.press("Enter")
        expect(panel.box.locator(".nbp-terms")).to_contain_text(f"ram $5_$10 {value}")
        expect(panel.box.locator(".nbp-prediction")).to_have_text(f"Predicted: {expected_label}")
    expect(panel.cell.locator("mjx-container")).to_have_count(0)
    sections = panel.report.locator("details")
    sections.evaluate_all("all => all.forEach(element => { element.open = true; })")
    panel.cell.get_by_role("button", name="in the panel below").click()
    expect(panel.get_button("Refit")).to_be_in_viewport()
    top, before = panel.box.bounding_box()["y"], panel.get_report_text()
    panel.refit()
    expect(panel.report).not_to_have_text(before)
    expect(panel.report.locator("details:not([open])")).to_have_count(0)
    assert panel.box.bounding_box()["y"] == pytest.approx(top, abs=3)
    expect(ram).to_have_value("4000")


def test_refit_error_stays_visible_and_isolated_to_its_panel(lab, panel, make_panel_page):
    picker = make_panel_page(lab.run_cell(2))
    expect(picker.box).to_contain_text("Choose the column to predict")
    picker.box.get_by_label("Target").select_option(label="dear")
    expect(picker.report).to_be_visible()
    initial_state = picker.get_state()
    lab.select_cell(1)
    report_text = panel.get_report_text()
    panel.set_family("battery_power", "bernoulli")
    panel.click("Refit")
    error = panel.box.locator(".nbp-error")
    expect(error).to_contain_text("'battery_power' is listed under bernoulli")
    panel.open_view("Compare")
    panel.box.locator(".nbp-variant-pane img").last.evaluate(
        "element => element.scrollIntoView(false)"
    )
    expect(panel.headline).not_to_be_in_viewport()
    for locator in (error, panel.get_button("Refit"), panel.box.get_by_text("Out of date")):
        expect(locator).to_be_in_viewport(ratio=1)
    assert panel.get_report_text() == report_text
    lab.select_cell(2)
    picker.assert_state(initial_state)


def test_export_download_and_copied_cell_give_same_report(lab, panel, make_panel_page):
    panel.set_family("battery_power", "ignore")
    panel.refit()
    panel.open_view("Export")
    file = lab.server.root_directory / "phones.html"
    original_bytes = file.read_bytes()
    panel.box.get_by_label("Title").fill("Costly phones")
    panel.box.get_by_label("Report path").fill(file.name)
    panel.click("Save")
    expect(panel.box.get_by_text("phones.html already exists")).to_be_visible()
    assert file.read_bytes() == original_bytes
    panel.click("Overwrite")
    expect(panel.box.get_by_text("Saved ")).to_be_visible()
    saved_bytes = file.read_bytes()
    assert b"Costly phones" in saved_bytes
    panel.click("Prepare download")
    with lab.page.expect_download() as download:
        panel.box.get_by_role("link", name="Download phones.html").click()
    assert download.value.path().read_bytes() == saved_bytes
    assert "Costly phones" in lab.read_saved_report(1)

    state = panel.get_state()
    panel.open_view("Copy as cell")
    panel.click("Copy")
    expect(panel.get_button("Copied")).to_be_visible()
    editor = lab.select_cell(3).locator(".cm-content")
    editor.click()
    lab.page.keyboard.press("Control+A")
    lab.page.keyboard.press("Control+V")
    expect(editor).to_contain_text("--as result --export phones.html")
    file.unlink()
    make_panel_page(lab.run_cell(3)).assert_state(state)
    assert file.read_bytes() == saved_bytes


def test_panel_supports_keyboard_narrow_viewport_and_themes(lab, panel):
    keyboard = lab.page.keyboard

    def move_focus_to(control, key="Tab"):
        expect(control).to_be_visible()
        for _ in range(60):
            keyboard.press(key)
            if control.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"the keyboard does not reach {control}")

    panel.box.get_by_label("Target").focus()
    move_focus_to(panel.get_button("Columns"))
    keyboard.press("Enter")
    move_focus_to(panel.box.get_by_label("Family of").first)
    keyboard.press("ArrowDown")
    panel.assert_stale()
    move_focus_to(panel.get_button("Undo"), "Shift+Tab")
    keyboard.press("x")  # JupyterLab would cut the cell if it received this key.
    keyboard.press("Space")
    panel.wait_until_current()

    lab.page.evaluate("() => jupyterapp.shell.expandLeft()")
    for view in VIEWS:
        panel.open_view(view)
        if view == "Explain":
            panel.box.get_by_label("Confident errors").select_option(index=1)
            expect(panel.box.locator(".nbp-prediction")).to_be_visible()
            assert panel.box.locator(".nbp-terms").bounding_box()["width"] > 300
        assert not panel.box.evaluate(FIND_OVERFLOW_JS), view
        expect(panel.box.locator(".nbp-hidden:visible")).to_have_count(0)
    lab.page.evaluate("() => jupyterapp.shell.collapseLeft()")
    lab.page.set_viewport_size({"width": 720, "height": 800})
    panel.open_view("Compare")
    assert not panel.box.evaluate(FIND_OVERFLOW_JS)
    lab.page.set_viewport_size({"width": 900, "height": 800})

    for theme, background_color, text_color in (
        ("Dark", "rgb(17, 17, 17)", re.compile(r"255, 255, 255")),
        ("Light", "rgb(255, 255, 255)", re.compile(r"\(0, 0, 0")),
    ):
        lab.run_command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(panel.box).to_have_css("background-color", background_color)
        expect(panel.headline).to_have_css("color", text_color)
        expect(panel.box.locator(".nbp-variant-pane td").first).to_have_css("color", text_color)


def test_column_completion_and_sentence_prediction(lab, make_panel_page):
    page, editor = lab.page, lab.select_cell(3).locator(".cm-content")
    editor.click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text("%%mixednb books -t gen")
    page.keyboard.press("Tab")
    completions = page.locator(".jp-Completer-item .jp-Completer-match")
    expect(completions).to_have_text(["general", "genres"])
    completions.last.click()
    expect(editor).to_have_text("%%mixednb books -t genres")
    page.keyboard.insert_text("\ntop_labels = 4\ncv = 2\nmax_pairs = 0")
    panel = make_panel_page(lab.run_cell(3))
    panel.box.get_by_text("Type a text, and see").click()
    panel.box.get_by_role("textbox", name="Sentence").fill("A detective, a murder and an alibi")
    expect(panel.box.locator(".nbp-terms")).to_contain_text("Predicted: Mystery")
    expect(panel.box.locator(".nbp-term b").first).to_have_text(
        re.compile("detective|murder|alibi")
    )
    panel.open_view("Decide")
    expect(panel.box.locator(".nbp-slider", has_text="Selection rate")).to_be_hidden()
    panel.box.get_by_label("Positive class").select_option(index=1)
    expect(panel.box.locator(".nbp-tiles")).to_contain_text("recall")
    expect(panel.box.locator(".nbp-slider:visible")).to_have_text(
        ["Threshold"], use_inner_text=True
    )
    expect(panel.box.locator(".nbp-hidden:visible, .nbp-error")).to_have_count(0)


def test_report_is_consistent_after_reopen_reload_and_restart(lab, panel):
    initial_state = panel.get_state()
    lab.run_command("docmanager:save")
    lab.run_command("application:close")
    lab.run_command("docmanager:open", path=lab.name)
    lab.page.wait_for_function(IS_KERNEL_READY_JS)
    lab.select_cell(1)
    panel.assert_report_updates_after_ignoring("ram $5_$10")
    expect(panel.cell.get_by_text("keeps the earlier one")).to_be_visible()
    edited_state = panel.get_state()

    lab.run_command("docmanager:save")
    lab.visit()
    lab.select_cell(1)
    panel.assert_state(edited_state)
    panel.click("Undo")
    panel.assert_state(initial_state)
    expect(panel.cell.get_by_text("keeps the earlier one")).to_be_hidden()
    panel.assert_report_updates_after_ignoring("battery_power")

    lab.run_command("docmanager:save")
    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(panel.get_button("Refit")).to_be_hidden()
    expected_text = ['"The panel needs a running kernel. Run the cell to open it again."']
    assert panel.get_pseudo_element_text() == expected_text
    lab.visit()
    disconnected_widgets = lab.select_cell(1).locator(".jupyter-widgets")
    expect(disconnected_widgets).to_contain_text("model not found")
    expect(disconnected_widgets).to_have_css("font-size", "0px")
    assert panel.get_pseudo_element_text() == expected_text
    expect(panel.report).to_contain_text("Dear phones")
    lab.select_cell(0)
    lab.run_command("notebook:run-cell")


def test_notebook_7(server, context, make_panel_page):
    with context.new_page() as page:
        notebook = NotebookPage(server, page, "notebooks", MAGIC_CELL)
        make_panel_page(notebook.run_cell(1)).run_smoke_test()
        page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")


def test_voila(server, context, make_panel_page):
    with context.new_page() as page:
        server.visit(page, "voila/render", server.write_notebook(SETUP_CELL, MAGIC_CELL))
        make_panel_page(page.locator("body")).run_smoke_test()
