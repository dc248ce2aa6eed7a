"""Personal data planted in columns and in text appears in no output."""

import base64
import json
import re
import warnings
import zlib

import ipywidgets
import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import NbmagicError

pytestmark = pytest.mark.slow

N_ROWS, N_PEOPLE, N_AGENTS = 300, 240, 6
GIVEN_NAMES = "Maria Priya Tomasz Kwame Giulia Mehmet Ingrid Hiroshi Fatima Dmitri Siobhan Joao"
SURNAMES = (
    "Okafor Nakamura Kowalski Haddad Lindqvist Fernandez Schneider Nguyen Petrov Moreau Yilmaz "
    "Bianchi Chatterjee Mensah Johnson Papadopoulos Oliveira Novak Andersen Kaplan Williams"
)
PHONE_LAYOUTS = ("+49 170 {}{}", "(415) {}-{}", "415.{}.{}", "0171{}{}")
ACCOUNT_LAYOUTS = ("411111111{}{}", "DE89 3704 0044 0{} {} 00", "5500 0000 0{} {}")
NOTE_TEMPLATES = (
    "please call {name} on {phone} about the {topic}",
    "{name} wrote from {email} about the {topic} again",
    "the {topic} was charged to {account}, says {name}",
)


def make_people(rng):
    names = [f"{x} {y}" for x in GIVEN_NAMES.split() for y in SURNAMES.split()]
    people = pd.DataFrame({"name": rng.permutation(names)[:N_PEOPLE]})
    people["email"] = people["name"].str.lower().str.replace(" ", ".") + "@mailhost.example"
    for column, layouts in (("phone", PHONE_LAYOUTS), ("account", ACCOUNT_LAYOUTS)):
        layout = rng.choice(layouts)
        digit_groups = rng.integers([201, 1001], [999, 9999], (N_PEOPLE, 2))
        people[column] = [layout.format(*groups) for groups in digit_groups]
    return people


def make_frame(people, rng):
    customers = people.iloc[rng.permutation(N_ROWS) % N_PEOPLE].reset_index(drop=True)
    agent_indices = rng.integers(N_AGENTS, size=N_ROWS)
    y = rng.random(N_ROWS) < np.where(agent_indices % 2, 0.8, 0.2)
    topics = np.where(y ^ (rng.random(N_ROWS) < 0.3), "refund", "delivery")
    # The agents in the notes predict the target, so their details are among the top words.
    agents = people.iloc[agent_indices].to_dict("records")
    mentioned = np.where(rng.random(N_ROWS) < 0.6, agents, customers.to_dict("records"))
    notes = [
        rng.choice(NOTE_TEMPLATES).format(topic=topic, **person)
        for topic, person in zip(topics, mentioned, strict=True)
    ]
    frame = customers.set_axis(["c1", "c2", "c3", "c4"], axis=1) if rng.integers(2) else customers
    return frame.assign(
        agent=[agent["name"] for agent in agents],
        source=np.where(rng.random(N_ROWS) < 0.2, customers["email"], topics),
        note=notes,
        size=rng.normal(y),
        y=y,
    )


def decode_base64(text):
    """Return `text` with its images and compressed arrays decoded."""
    text = re.sub(
        r"base64,([\w+/=]+)", lambda x: base64.b64decode(x[1]).decode(errors="ignore"), text
    )
    return re.sub(
        r'"zlib":"(.*?)"', lambda x: zlib.decompress(base64.b64decode(x[1])).decode("latin1"), text
    )


def capture_messages(function, *arguments, **options):
    """Return the string that `function` returns, or else its error, and its warnings."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except NbmagicError as error:
            result = str(error)
    return " ".join([result if isinstance(result, str) else "", *map(str, caught_warnings)])


def render_widget_state(result):
    panel = result.panel()
    for view_name in ("Columns", "Explain", "Export", "Copy as cell"):
        panel.open_view(view_name)
    state = ipywidgets.Widget.get_manager_state(drop_defaults=True)["state"]
    panel.close()
    panel.wait()
    return json.dumps(state, default=str)


@pytest.mark.parametrize("seed", range(2))
def test_planted_values_appear_in_no_output(seed, tmp_path):
    rng = np.random.default_rng(seed)
    people = make_people(rng)
    frame = make_frame(people, rng)
    new_rows = frame.assign(agent="Someone New", note="zzz", source="other")
    result = nbmagic.compare(frame, "y", cv=2, groups=False)
    outputs = {
        "report": result.to_html(),
        "findings": " ".join(result.findings["message"]),
        "monitoring page": result.evaluate(frame, "joint").to_html(),
        "drifted monitoring page": result.evaluate(new_rows, "joint").to_html(),
        "prediction error": capture_messages(result.predict, new_rows, "joint"),
        "prediction warning": capture_messages(result.models["joint"].predict, new_rows),
        "save error": capture_messages(result.save, tmp_path / "model.json", "joint"),
        "widget state": render_widget_state(result),
    }
    result = nbmagic.compare(frame, "y", cv=2, groups=False, ignore=["agent"])
    for variant in result.models:
        outputs[f"{variant} file"] = result.save(tmp_path / "model.json", variant).read_text()
        outputs[f"{variant} SQL"] = capture_messages(result.to_sql, "t", variant=variant)
    assert "'agent'" in outputs["prediction error"]
    assert "'agent'" in outputs["save error"]
    assert "(phone)" in outputs["joint file"]
    assert "refund" in outputs["categorical SQL"]

    numbers = [*people["phone"], *people["account"]]
    # A number may be stored as written, as its digits, or as its last two groups.
    digits = [re.sub(r"\D", "", number) for number in numbers]
    last_groups = [" ".join(re.findall(r"\d+", number)[-2:]) for number in people["phone"]]
    planted = [*GIVEN_NAMES.split(), *SURNAMES.split(), "mailhost", *numbers, *digits, *last_groups]
    pattern = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, planted))})\b", re.IGNORECASE)
    leaks = {name: {*pattern.findall(decode_base64(text))} for name, text in outputs.items()}
    assert {name: values for name, values in leaks.items() if values} == {}


def test_texts_that_differ_only_in_account_numbers_are_one_distinct_row():
    notes = [f"the customer paid with the card {4111111100000001 + 7919 * x}" for x in range(100)]
    with pytest.raises(NbmagicError, match="two distinct rows"):
        nbmagic.compare(pd.DataFrame({"note": notes, "y": [0, 1] * 50}), "y", cv=2)
