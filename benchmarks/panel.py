"""Time each panel action in the kernel, relative to a refit.

python benchmarks/panel.py [--cpu]
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator

import tables

import nbmagic

ROW_COUNTS = (2_000, 1_000_000)
N_ACTIONS = 9
N_REFITS = 2
Timer = Callable[[], float]


def time_calls(function: Callable[[int], object], repeats: int, timer: Timer) -> list[float]:
    times = []
    for iteration in range(repeats):
        start = timer()
        function(iteration)
        times.append(timer() - start)
    return times


def measure_all_sizes(timer: Timer = time.perf_counter) -> list[dict]:
    """Return one record per table size and action.

    Each action sets a new value, to miss the caches.
    """
    return [
        record
        for n_rows in ROW_COUNTS
        for n_classes in (4, 2)
        for record in _measure_actions(n_rows, n_classes, timer)
    ]


def _measure_actions(n_rows: int, n_classes: int, timer: Timer) -> Iterator[dict]:
    frame, labels = tables.simulate_table(n_rows, n_classes=n_classes)
    panel = nbmagic.compare(frame.assign(band=labels), "band").panel()
    views = [name for name, _ in panel.tabs.options]

    def refit(_: int) -> None:
        panel.header.refit_button.click()
        panel.wait()

    # The report is not re-rendered, so this is a lower bound on the refit time.
    refit_seconds = min(time_calls(refit, N_REFITS, timer))
    compare, decide, explain = map(panel.open_view, ("Compare", "Decide", "Explain"))
    explain.row_input.value = "0"
    number_input = next(
        x for x in explain.editors.box.children if isinstance(x.value, str) and x.value
    )
    actions = {
        "view switch": (
            "Columns",
            panel.tabs,
            lambda iteration: views[(iteration + 1) % len(views)],
        ),
        "what-if edit": ("Explain", number_input, lambda iteration: str(1_500 + 100 * iteration)),
        "weight slider": (
            "Compare",
            compare.weight_sliders.widgets_by_key["bernoulli"],
            lambda x: (31 + 5 * x) / 100,
        ),
    }
    if n_classes == 2:
        actions["threshold slider"] = (
            "Compare",
            compare.threshold_control.slider,
            lambda x: (21 + 5 * x) / 100,
        )
        actions["share slider"] = (
            "Decide",
            decide.rate_slider,
            lambda iteration: (11 + 5 * iteration) / 100,
        )
    for action, (view, widget, value) in actions.items():
        panel.open_view(view)
        times = time_calls(
            lambda iteration, w=widget, v=value: setattr(w, "value", v(iteration)), N_ACTIONS, timer
        )
        if panel.error_message:
            raise RuntimeError(panel.error_message)
        panel.header.undo_button.click()
        yield {
            "rows": n_rows,
            "classes": n_classes,
            "action": action,
            "seconds": statistics.median(times),
            "slowest_seconds": max(times),
            "refit_seconds": refit_seconds,
        }
    panel.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    for record in measure_all_sizes(
        time.process_time if parser.parse_args().cpu else time.perf_counter
    ):
        print(
            f"{record['rows']:>9,} rows, {record['classes']} classes  {record['action']:<17}"
            f"median {record['seconds'] * 1000:5.1f} ms"
            f"  worst {record['slowest_seconds'] * 1000:5.1f}"
            f" ms  refit {record['refit_seconds']:5.2f} s"
            f"  {record['seconds'] / record['refit_seconds']:5.1%} of it"
        )


if __name__ == "__main__":
    main()
