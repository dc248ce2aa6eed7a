import pytest
from IPython.core.completer import provisionalcompleter

pytestmark = pytest.mark.slow


def complete_last_line(shell, text):
    """Return the last line of `text` after applying each available completion."""
    shell.user_ns["pets"]["home town"] = 1
    with provisionalcompleter():
        completions = list(shell.Completer.completions(text, len(text)))
    return [
        (text[: completion.start] + completion.text).split("\n")[-1] for completion in completions
    ]


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        ("%%mixednb ", ["%%mixednb pets"]),
        ("found = %mixednb pe", ["found = %mixednb pets"]),
        ("%%mixednb pets --ta", ["%%mixednb pets --target"]),
        ("%%mixednb pets -t y --no-p", ["%%mixednb pets -t y --no-panel"]),
        ("%%mixednb pets -t c", ["%%mixednb pets -t calls", "%%mixednb pets -t colour"]),
        ("%%mixednb pets --target=col", ["%%mixednb pets --target=colour"]),
        ("%%mixednb pets -t hom", ['%%mixednb pets -t "home town"']),
        ('%%mixednb pets -t "home t', ['%%mixednb pets -t "home town']),
        ("%%mixednb pets -t y\nmulti", ["multinomial = "]),
        ("%%mixednb pets -t y\nignore = ['town', 'wi", ["ignore = ['town', 'width"]),
        ('%%mixednb pets -t y\nignore = [\n    "home t', ['    "home town']),
        ('%%mixednb pets -t y\nmetric = "ro', ['metric = "roc_auc']),
        ('%%mixednb pets -t y\nfamily_weights = {"g', ['family_weights = {"gaussian']),
        ('%%mixednb pets\ndistributions = {"w": "l', ['distributions = {"w": "lognormal']),
        ('%%mixednb pets -t y\npositive = "b', ['positive = "bee']),
        ('# why\n%%mixednb pets -t y\ncosts = {"ant": 2, "c', ['costs = {"ant": 2, "cat']),
        ("%%mixednb pets --target=colour\nordered = ['r", ["ordered = ['red"]),
        ('%%mixednb pets -t flag member\npriors = {"m', ['priors = {"member']),
        ('%%mixednb pets -t y\nmonotone = {"hei', ['monotone = {"height']),
        ("%%mixednb pets -t y\nmax_b", ["max_bins = "]),
        ("%%mixednb pets -t y\nbin", ["bins = "]),
        ('%%mixednb pets -t y\nbins = {"hei', ['bins = {"height']),
        ('%%mixednb pets -t y\nby = ["to', ['by = ["town']),
        ('%%mixednb pets -t y\nrivals = ["bo', ['rivals = ["boosting']),
    ],
)
def test_completion_candidates(shell, text, expected_lines):
    assert complete_last_line(shell, text) == expected_lines


def test_completion_ignores_cells_without_magic(shell):
    assert complete_last_line(shell, "x = 1\nmultin") == []
    assert complete_last_line(shell, "pet") == ["pets"]


def test_completion_does_not_evaluate_expressions(shell):
    calls = []
    shell.user_ns["load"] = lambda: calls.append(1)
    complete_last_line(shell, "%%mixednb load() -t c")
    assert calls == []
