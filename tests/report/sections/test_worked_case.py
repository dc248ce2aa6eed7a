import numpy as np
import pytest

from nbmagic.report.context import ReportContext
from nbmagic.report.sections.worked_case import build_worked_case
from nbmagic.report.what_if import WhatIfInputs


@pytest.mark.parametrize("fixture_name", ["phones", "comparison"])
def test_each_step_is_visible_and_equals_predict_proba(request, fixture_name):
    result = request.getfixturevalue(fixture_name)
    context = ReportContext(result.summary)
    what_if = WhatIfInputs(context)
    case = build_worked_case(context, what_if)
    rows = [{name: x.choices[x.default_index].raw_value for name, x in what_if.fields.items()}]
    for step in case.steps[1:]:
        name, label = step.text.split(": ")[0], step.text.split(" → ")[1].strip("“”")
        (choice,) = (x for x in what_if.fields[name].choices if x.label.strip("()") == label)
        rows.append(rows[-1] | {name: choice.raw_value})
    expected = result.predict_proba(rows, check=False).iloc[:, case.focus_class.index]
    np.testing.assert_allclose([step.probability for step in case.steps], expected, atol=1e-6)
    assert len(case.steps) > 2
    assert abs(np.diff(expected)).min() >= 0.01
    assert case.is_focus_predicted == (result.predict(rows, check=False).iloc[-1] == expected.name)
