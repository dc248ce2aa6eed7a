import re
from pathlib import Path

import pytest

from nbmagic.findings import FINDING_CODES

pytestmark = pytest.mark.slow


def test_docs_list_all_finding_codes_by_severity():
    manual = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert tuple(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == FINDING_CODES
