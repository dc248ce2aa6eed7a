import pytest

from nbmagic.privacy.tokens import is_pii_token


@pytest.mark.parametrize(
    ("word", "text", "expected"),
    [
        ("okafor", "okafor saw the rash", True),
        ("baker", "rash is better. Regards, Baker", True),
        ("baker", "rash is better, john baker said", True),
        ("hatter", "seen by Dr. Hatter today", True),
        ("xqz", "rash is better - xqz", True),
        ("sunny", "write to sunny@example.org today", True),
        ("4471", "call extension 4471 today", True),
        ("maria", "spoke to maria about the rash", True),
        ("john", "then john looked at the rash", True),
        ("mark", "ESCALATED AS MARK WAS AWAY", True),
        ("oluwaseun", "rash noted and oluwaseun informed today", True),
        ("smith", "rash is worse and smith called twice", True),
        ("grace", "Handed over to grace at noon. Rash is better", True),
        ("bill", "says the bill is too high", False),
        ("wifi", "THE WIFI IS DOWN", False),
        ("cash", "I paid in cash today", False),
        ("cash", "spoke to Mr Cash today", True),
        ("baker", "works as a baker all night", False),
        ("rash", "Rash is better. Regards, Baker", False),
        ("tachycardia", "shows tachycardia at rest", False),
    ],
)
def test_is_pii_token_uses_context(word, text, expected):
    assert is_pii_token(word, [text]) is expected


@pytest.mark.parametrize(
    ("word", "text", "language", "expected"),
    [
        ("neumann", "Das hat Neumann gestern bestätigt", "german", True),
        ("lieferung", "Das hat die Lieferung verzögert", "german", False),
        ("ольга", "вчера ольга не ответила", "russian", True),
        ("志明", "请联系徐志明处理发票", None, True),
        ("系徐", "请联系徐志明处理发票", None, True),
        ("发票", "请联系徐志明处理发票", None, False),
        ("田中", "昨日田中さんに連絡しました", None, True),
        ("連絡", "昨日田中さんに連絡しました", None, False),
    ],
)
def test_is_pii_token_in_other_languages(word, text, language, expected):
    assert is_pii_token(word, [text], language) is expected
