"""The report discloses no personal values."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.report.page import ReportView

pytestmark = pytest.mark.slow

GIVEN = ["Maria", "Wei", "Kwame", "Olga", "Bill", "Rose", "Priya", "Tomasz"]
FAMILY = ["Okafor", "Nakamura", "Baker", "Haddad", "Quuxley"]
NAMES = np.array([f"{given} {family}" for given in GIVEN for family in FAMILY])
JOBS = np.array(["Cook", "Sales Executive", "Farmer"])


def render_decoded_report(result):
    page = result.to_html()
    images = [base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)"', page)]
    return re.sub(r'base64,[^"]+"', "", page) + "".join(images)


def make_visits():
    """Return 40 people with 15 rows each; only one of them is an astronaut."""
    rng = np.random.default_rng(0)
    person_ids = np.arange(600) % 40
    is_ill = rng.random(600) < np.where(person_ids % 2, 0.9, 0.1)
    frame = pd.DataFrame(
        {"who": person_ids, "occupation": JOBS[person_ids % 3], "dose": rng.normal(is_ill)}
    )
    frame.loc[person_ids == 7, "occupation"] = "Astronaut"
    return frame.assign(y=np.where(is_ill, "positive", "negative"))


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("patient_name", NAMES, {}),
        ("c3", NAMES, {"groups": False}),
        ("c3", NAMES, {"groups": "c3", "by": "c3"}),
        (
            "c3",
            [f"{x.split()[1].lower()}{n}@example.org" for n, x in enumerate(NAMES)],
            {"groups": False},
        ),
        ("c3", [f"QX-{n:04}" for n in range(40)], {"groups": False, "categorical": ["c3"]}),
    ],
)
def test_disclosure_hides_people_and_counts_groups_not_rows(column, values, options):
    frame = make_visits()
    frame[column] = np.array(values)[frame.pop("who")]
    page = render_decoded_report(nbmagic.compare(frame, "y", cv=2, **options))
    assert not re.search("|".join([*FAMILY, "example.org", "QX-", "Astronaut"]), page, re.I)
    assert "Sales Executive" in page


def test_disclosure_counts_groups_in_index():
    frame = make_visits()
    frame.index = pd.Index(NAMES[frame.pop("who")], name="c3")
    assert "Astronaut" not in render_decoded_report(nbmagic.compare(frame, "y", cv=2, groups=False))


def test_disclosure_shows_job_titles(rng):
    fields = ["Sales", "Research", "Payroll", "Claims", "Safety", "Logistics", "Software"]
    ranks = ["Assistant", "Manager", "Analyst", "Trainee", "Adviser", "Director", "Officer"]
    titles = [f"{field} {rank}" for field in fields for rank in ranks]
    y = np.arange(600) % 2
    frame = pd.DataFrame({"position": rng.choice(titles, 600), "x": rng.normal(y), "y": y})
    assert nbmagic.compare(frame, "y", cv=2).summary.disclosure.hidden_columns == {}


def test_disclosure_hides_numeric_key():
    frame = make_visits().rename(columns={"who": "patient_id"})
    frame["y"] = frame["y"].where(frame["patient_id"] < 25, "positive")
    result = nbmagic.compare(frame, "y", cv=2, groups=False, gaussian=["patient_id"])
    page = ReportView.from_summary(result.summary)
    assert "patient_id" in result.summary.nonzero_importance
    displayed = (
        *page.calculator.controls,
        *page.partial_dependence.cards,
        *page.distributions.chart_cards,
    )
    assert "patient_id" not in {item.name for item in displayed}


def test_disclosure_names_hidden_column_and_reveal_shows_it(extract_text):
    frame = make_visits()
    frame["c3"] = NAMES[frame.pop("who") % 4]
    hidden = extract_text(nbmagic.compare(frame, "y", cv=2).to_html())
    assert "so none is shown. To show them, add this to the cell: reveal = ['c3']" in hidden
    assert "Okafor" not in hidden
    assert "Maria Okafor" in nbmagic.compare(frame, "y", cv=2, reveal="c3").to_html()
    with pytest.raises(nbmagic.NbmagicError, match="Did you mean 'c3'"):
        nbmagic.compare(frame, "y", reveal="C3")


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_disclosure_hides_names_in_top_words_and_bigrams(rng, case):
    y = np.arange(300) % 2
    words = ["rest", "water", "sleep", "walk", "diet", "pain", "cough", "better", "worse", "today"]
    positive_signatures = [
        "Regards, Bill Baker",
        "- zq_quuxley",
        "dr okafor",
        "Then Maria and Oluwaseun met",
    ]
    notes = [
        f"{'fever ' * (is_ill and rng.random() < 0.7)}{' '.join(rng.choice(words, 8))}. "
        + rng.choice(positive_signatures if is_ill else ["Dr. Hatter", ""])
        for is_ill in np.where(rng.random(300) < 0.8, y, 1 - y)
    ]
    notes = [*map(case, notes)]
    result = nbmagic.compare(pd.DataFrame({"note": notes, "y": y}), "y", cv=2, text=["note"])
    page = render_decoded_report(result)
    assert "fever" in page
    assert not re.search(r"bill|baker|quuxley|okafor|hatter|maria|oluwaseun", page, re.I)


@pytest.mark.parametrize("n_rows", [1, 12])
def test_disclosure_hides_single_person_class(n_rows, make_mixed):
    frame = make_mixed(200, 2).assign(patient_id=[f"P{n:03}" for n in range(200)])
    frame.loc[: n_rows - 1, ["patient_id", "y"]] = ["P999", "rare"]
    page = ReportView.from_summary(nbmagic.compare(frame, "y", cv=2, groups=False).summary)
    described = [
        *(
            class_
            for card in (*page.distributions.chart_cards, *page.distributions.table_cards)
            for class_ in card.legend
        ),
        *page.partial_dependence.classes,
    ]
    assert {class_.name for class_ in described} == {"ant", "bee"}
    assert {row.display_class.name for row in page.classification.scores} == {"ant", "bee"}
    cells = {class_.name: cells for class_, cells in page.classification.confusion.rows}
    assert {text for text, _ in cells["rare"]} == {""}
    if page.calculator:
        data = json.loads(page.calculator.data)
        assert data["classes"] == [0, 1]
        assert {len(family["intercept"]) for family in data["heads"][0]["families"]} == {2}


def test_disclosure_omits_explanations_with_rare_binary_class(rng):
    y = np.arange(200) < 4
    page = ReportView.from_summary(
        nbmagic.compare(pd.DataFrame({"x": rng.normal(9 * y), "y": y}), "y", cv=2).summary
    )
    assert (
        page.feature_importance,
        page.calculator,
        page.bayes_example,
        page.overview.top_features,
    ) == (None,) * 3 + ((),)


def test_disclosure_numbers_person_classes(mixed):
    mixed["y"] = mixed["y"].map(dict(zip(["ant", "bee", "cat"], NAMES[[0, 6, 13]], strict=True)))
    mixed.loc[0, "y"] = "Olga Haddad"
    page = render_decoded_report(nbmagic.compare(mixed, "y", cv=2))
    assert "Person 1" in page
    assert not re.search("|".join(FAMILY), page)


def test_disclosure_hides_name_in_class_group_and_numeric_column(rng, extract_text):
    y = rng.choice(["Escalated to Priya", "Closed", "Refunded"], 300)
    frame = pd.DataFrame({"y": y, "desk": rng.choice(["Web", "Shop", "Tomasz's desk"], 300)})
    frame["kg"] = rng.normal(70 + 9 * (y == "Closed"), 9).round(1).astype(str)
    frame.loc[::9, "kg"] = "ask Kwame"
    page = extract_text(nbmagic.compare(frame, "y", cv=2, by="desk").to_html())
    assert not re.search("priya|tomasz|kwame", page, re.I)
    assert all(text in page for text in ("Hidden class 2", "Closed", "Shop", "['desk', 'kg']"))


def test_disclosure_finding_quotes_require_five_groups(rng):
    frame = make_visits().rename(columns={"who": "patient_id"})
    frame["weight"] = rng.normal(70, 9, 600).round(1).astype(str)
    frame["height"] = rng.normal(170, 9, 600).round(1).astype(str)
    frame.loc[frame["patient_id"] == 3, "weight"] = "wheelchair"
    frame.loc[:14, "height"] = "refused"
    result = nbmagic.compare(frame, "y", cv=2)
    assert "wheelchair" in " ".join(result.findings["message"])
    assert "wheelchair" not in render_decoded_report(result)
    common = nbmagic.compare(frame.drop(columns="weight"), "y", cv=2)
    assert any(
        "refused" in item.text for item in ReportView.from_summary(common.summary).data_checks.items
    )


@pytest.fixture(scope="module")
def rare_values_result():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    filler = [" ".join(rng.choice([f"w{n}" for n in range(40)], 8)) for _ in y]
    frame = pd.DataFrame(
        {
            "id": [f"PATIENT-{n:04}" for n in range(300)],
            "pay": rng.normal(50 + 10 * y, 9),
            "town": np.where(rng.random(300) < 0.3 + 0.4 * y, "Oslo", "Lima"),
            "note": np.where(y & (rng.random(300) < 0.3), "running ", "")
            + np.array(filler, object),
            "y": y,
        }
    )
    frame.loc[[1, 3, 5, 7], "town"] = "Hamletsecret"
    frame.loc[[1, 3, 5, 7], "note"] += " zanzibar"
    frame.loc[[9, 11, 13, 15, 17], "town"] = "Fivetown"
    frame.loc[19, ["town", "note", "pay"]] = ["Copiedsecret", "quokka w1 w2", 987654.0]
    # One stem in nine rows, but each surface form in only three.
    frame.loc[range(21, 39, 2), "note"] += np.repeat([" jumping", " jumped", " jumps"], 3)
    frame = pd.concat([frame, *[frame.loc[[19]]] * 12], ignore_index=True)
    return nbmagic.compare(frame, "y", text=["note"], cv=2)


@pytest.fixture(scope="module")
def rare_values_page(rare_values_result):
    return render_decoded_report(rare_values_result)


@pytest.mark.parametrize(
    "secret",
    ["PATIENT", "Hamletsecret", "zanzibar", "Copiedsecret", "quokka", "jump", "987,654", "987654"],
)
def test_disclosure_hides_rare_values(rare_values_page, secret):
    assert secret not in rare_values_page


def test_disclosure_shows_five_row_values_and_surface_forms(rare_values_result):
    assert "Fivetown" in rare_values_result.to_html()
    ((_, words),) = [
        x
        for x in ReportView.from_summary(rare_values_result.summary).top_words[0].words_by_class
        if x[0].name == "1"
    ]
    assert words[0][0] == "running"


def test_disclosure_counts_duplicate_rows_once(rng):
    frame = pd.DataFrame(rng.integers(2, size=(200, 4)), columns=["a", "b", "c", "y"])
    frame["town"] = rng.choice(["Oslo", "Lima"], 200)
    copies = [frame[:1].assign(town="Hamletsecret")] * 10
    page = nbmagic.compare(pd.concat([frame, *copies]), "y", cv=2).to_html()
    assert "Oslo" in page
    assert "Hamletsecret" not in page


def test_disclosure_hides_ticket_column_with_shared_value(mixed):
    tickets = ["SHARED-1"] * 7 + [f"T-{n // 2}" for n in range(len(mixed) - 7)]
    result = nbmagic.compare(mixed.assign(ticket=tickets), "y", categorical=["ticket"], cv=2)
    assert "SHARED-1" not in result.to_html()


def test_histogram_axis_excludes_outlier(rare_values_result):
    (card,) = [
        card
        for card in ReportView.from_summary(rare_values_result.summary).distributions.chart_cards
        if card.name == "pay"
    ]
    assert max(float(text) for _, text in card.charts[0].x_ticks) <= 100


def test_disclosure_omits_pooled_group_of_one_row(mixed, extract_text):
    mixed["site"] = np.where(np.arange(len(mixed)) % 2, "north", "south")
    mixed.loc[0, "site"] = "island"
    result = nbmagic.compare(mixed, "y", cv=2, by=["site"])
    assert set(result.scores_by("site").index) == {"north", "south"}
    assert not re.search(r"\(other\)|island", extract_text(result.to_html()))


@pytest.mark.parametrize(
    "codes", [["D01", "D02", "D03"], [10, 20, 30], ["FIN", "OPS", "LEG"]], ids=str
)
def test_duplicate_code_column_is_excluded_and_label_is_kept(rng, codes):
    indices = rng.integers(3, size=200)
    frame = pd.DataFrame(
        {
            "DeptID": np.array(codes)[indices],
            "Department": np.array(["Finance", "Operations", "Legal"])[indices],
            "x": rng.normal(size=200),
            "y": rng.random(200) < 0.2 + 0.3 * indices,
        }
    )
    summary = nbmagic.compare(frame, "y", cv=2).summary
    assert set(summary.profiles) == {"Department", "x"}
    assert summary.disclosure.hidden_columns == {}


def test_country_column_is_not_a_group_key(rng):
    countries = ["España", "Italia", "Francia", "Perú", "Chile", "Colombia", "Argentina"]
    countries += ["Marruecos", "Rumanía", "Georgia", "Jordania", "España-Italia"]
    y = np.arange(300) < 66
    frame = pd.DataFrame({"y": y, "x": rng.normal(y)})
    frame["País de procedencia"] = np.where(
        y, rng.choice(countries[:2], 300), rng.choice(countries, 300)
    )
    disclosure = nbmagic.compare(frame, "y", cv=2).summary.disclosure
    assert (disclosure.hidden_columns, disclosure.partly_hidden_columns) == ({}, ())
    assert disclosure.is_class_profiled.all()


def test_hide_removes_values_of_every_column_type(rng):
    y = rng.random(300) < 0.5
    is_flipped = y ^ (rng.random((3, 300)) < 0.25)
    frame = pd.DataFrame(
        {
            "y": np.where(y, "relapsed", "recovered"),
            "plan": np.where(is_flipped[0], "platinum", "starter"),
            "ward": np.where(is_flipped[1], "oncology", "maternity"),
            "note": [
                f"{'fever' if x else 'cough'} since day {n}" for n, x in enumerate(is_flipped[2])
            ],
            "pay": rng.normal(77_500 + 100 * y, 100).round(),
            "seen": pd.Timestamp("1987-03-01") + pd.to_timedelta(rng.integers(99, size=300), "D"),
        }
    )
    options = {"cv": 2, "text": ["note"], "by": ["ward"], "time": False}
    pattern = r"relapsed|recovered|platinum|starter|oncology|fever|cough|\b77[,.]?\d00\b|\b1987\b"
    shown = render_decoded_report(nbmagic.compare(frame, "y", **options))
    assert {"relapsed", "platinum", "oncology", "fever", "1987"} <= {*re.findall(pattern, shown)}
    hidden = render_decoded_report(nbmagic.compare(frame, "y", hide=[*frame], **options))
    assert re.findall(pattern, hidden) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"hide": "Y"}, "Did you mean 'y'"), ({"hide": "y", "reveal": "y"}, "hide and reveal")],
)
def test_hide_rejects_unknown_and_revealed_columns(mixed, options, message):
    with pytest.raises(nbmagic.NbmagicError, match=message):
        nbmagic.compare(mixed, "y", **options)
