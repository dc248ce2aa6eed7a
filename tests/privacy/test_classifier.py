import pytest

from nbmagic.privacy.classifier import (
    classify_column_pii,
    classify_text_pii,
    is_pii_value,
    mark_disclosable_classes,
    mark_disclosable_values,
)


@pytest.mark.parametrize(
    "values",
    [
        "Maria Okafor|Wei Zhang|John Smith",
        "Bill Baker|Rose Hill|Mark Stone",
        "okafor|nakamura|haddad",
        "SMITH, J.|JONES, A.|NGUYEN, T.",
        "Dr. Stone|Dr. House",
        "Zorblat Quuxley|Vexna Droop|Glimmo Farn",
        "王伟|李娜|张敏",
        "Иван Петров|Ольга Смирнова",
        "a@example.org|b@example.org",
        "+44 20 7946 0018|(555) 010-9921",
        "jsmith|mgarcia|tbrown91",
        "836 0QY|CAU 045|AB12 CDE",
        "P001|P002|P003",
        "patient 1|patient 2|patient 3",
        "9f86d081884c|60303ae22b99",
        "12 Acacia Avenue|7 Mill Road",
        "|".join(f"k{n}" for n in range(40)),
    ],
)
def test_pii_is_hidden_with_uninformative_column_name(values):
    assert not any(mark_disclosable_values("x", values.split("|")))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", "Month-to-month|One year|Two year"),
        ("x", "Sales Executive|Research Scientist|Manager|Laboratory Technician"),
        ("x", "Prof-specialty|Craft-repair|Exec-managerial"),
        ("x", "White|Black|Brown|Green"),
        ("x", "Oslo|Lima|Pune|Graz"),
        ("x", "64 GB|128 GB|256 GB"),
        ("x", "A11|A12|A13|A14"),
        ("x", "18-25|26-40|10000-20000|2020-01-05"),
        ("x", "vhigh|med|low|unacc"),
        ("occupation", "Baker|Cook|Farmer|Mason"),
        ("species", "Adelie|Gentoo|Chinstrap"),
        ("brand", "Honda|Suzuki|Ford"),
        ("customer", "new|returning"),
        ("has_email", "0|1"),
        ("product_name", "Desk lamp|Office chair"),
        ("x", "Austin|Charlotte|Madison|Denver"),
        ("office", "Austin|Charlotte"),
        ("hub", "San Jose|Santa Clara|Orlando|Eugene|Remote"),
        ("x", "Austin, TX|Charlotte, NC|Madison, WI"),
        ("store", "Florence North|Victoria Mall|Sofia Airport"),
        ("x", "Cook|Baker|Porter|Driver"),
        ("role", "Cook|Baker|Porter|Mason|Butcher"),
        ("insurer", "Aetna|Cigna"),
        ("payer", "Aetna|Cigna|Humana|Medicare|Self-pay"),
        ("x", "Aetna|Cigna|Humana|Centene|Ambetter"),
        ("medication", "Metformin|Lisinopril|Ozempic"),
        ("wallet", "Venmo|Zelle|PayPal"),
        ("x", "Bachelor's degree|Master's degree|High school"),
        ("x", "Red|Amber|Green"),
        ("x", "Bill shock|Price rise|Moved house"),
        ("x", "Self-emp-inc|Adm-clerical|Married-civ-spouse"),
        ("carrier", "AA|UA|DL"),
        ("is_manager", "YES|NO"),
    ],
)
def test_non_pii_categories_are_disclosable(name, values):
    assert all(mark_disclosable_values(name, values.split("|")))


def test_column_name_resolves_ambiguous_values():
    numbers = [str(n) for n in range(1, 21)]
    assert [classify_column_pii(x, numbers) for x in ("hour", "patient", "user_id")] == [
        None,
        "keys",
        "keys",
    ]
    assert classify_column_pii("category", ["Maria Okafor", "Wei Zhang", "John Smith"]) == "people"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("product", "Oluwaseun Adeyemi|Maria Okafor|Chukwuemeka Oyelaran"),
        ("account_manager", "JS|MKB|AO"),
        ("account_manager", "J.S.|A.K."),
        ("underwriter", "JS|MK|AO|TB"),
        ("attending", "Smith|Miller|Walker"),
        ("owner", "Austin|Charlotte|Madison"),
        ("x", "Smith|Miller|Walker|Other"),
        ("x", "Charlotte|Priya|Madison|Tomasz|Austin"),
        ("team", "Okafor|Nakamura|Haddad"),
        ("region", "South - Priya|North - Mark|East - Oluwaseun"),
        ("region", "South - Bill|North - Mark|East - Rose"),
        ("city", "Priya|Tomasz|Kwame"),
    ],
)
def test_person_names_are_hidden_with_any_column_name(name, values):
    assert not any(mark_disclosable_values(name, values.split("|")))


@pytest.mark.parametrize("name", ["x", "reason", "region", "product"])
@pytest.mark.parametrize(
    "value",
    [
        "Conflict with John Smith",
        "conflict with john smith",
        "Waiting on Priya",
        "WAITING ON PRIYA",
        "waiting_on_priya",
        "Waiting on Mark",
        "Escalated to Oluwaseun",
        "South - Priya",
        "South - Mark",
        "South / Oluwaseun",
        "Shift 2 (Priya)",
        "Priya's shift",
        "Bill’s shift",
        "Oluwaseun Adeyemi",
        "Chukwuemeka Oyelaran",
        "John Brown complaint",
        "Okafor referral",
    ],
)
def test_value_containing_person_name_is_hidden(name, value):
    values = ["Too slow", "Moved away", "Waiting on parts", value]
    assert mark_disclosable_values(name, values) == [True, True, True, False]


def test_pii_values_among_categories_are_hidden():
    values = ["web", "walk-in", "advert", "word of mouth", "Dr Okafor", "jo@example.org"]
    assert mark_disclosable_values("source", values) == [True] * 4 + [False] * 2
    assert [is_pii_value(x) for x in ("n/a", "ask Maria Okafor")] == [False, True]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("c1", "F. Stone|W. Hall|B. Rice", "people"),
        ("c1", "Günther Maier|Petra Schulz", "people"),
        ("c1", "杨秀英|徐志明|朱晓东", "people"),
        ("c1", "최지우|장현우|신민아", "people"),
        ("Teamleiter", "AB|CK|MW", "people"),
        ("c1", "Rosenweg 5|Poststraße 18", "contact"),
        ("c1", "4111 1111 1111 1111|5500 0000 0000 0004", "contact"),
        ("c1", "Ben|Dan|Sam|Tim", "people"),
        ("c1", r"CORP\jsmith|CORP\abrown", "contact"),
        ("c1", "Q1 2020|Q2 2020|Q3 2020", None),
        ("c1", "|".join(f"{n:05}" for n in range(0, 400, 5)), None),
        ("c1", "|".join(f"{n:05}" for n in range(80)), "keys"),
        ("c1", "P001|P002|P003", "keys"),
        ("sodium", "|".join(map(str, range(126, 155))), None),
        ("c1", "|".join(map(str, range(101, 131))), "keys"),
        ("patient", "|".join(map(str, range(126, 155))), "keys"),
        ("queue", "Kim|Lee|Park|Choi", "people"),
        ("queue", "smithj|brownk|patelr|leem", "people"),
        ("queue", "smtp|imap|ldap|snmp", None),
        ("Versandart", "Abholung|Paket|Spedition", None),
        ("行业", "金融|制造业|互联网", None),
        ("país de destino", "Colombia|Francia|India|Jordania", None),
        ("owner", "(0.999, 1250000.0]|(1250000.0, 9876543.0]|(9876543.0, inf]", None),
        ("c1", "|".join(f"{day}-Jan-21" for day in range(1, 20)), None),
    ],
)
def test_classify_column_pii_in_many_languages(name, values, expected):
    assert classify_column_pii(name, values.split("|")) == expected


def test_classify_text_pii_hides_name_lists_but_not_prose():
    names = ["Maria Okafor", "Wei Zhang", "John Smith"]
    assert classify_text_pii("c1", names) == "people"
    assert classify_text_pii("c1", [f"{name} asked for a refund again" for name in names]) is None
    assert classify_text_pii("c1", ["call +44 20 7946 0018", "call +44 20 7946 0019"]) is None


def test_lone_class_that_is_also_a_place_is_disclosable():
    classes = ["Closed", "Refunded", "Pending"]
    assert all(mark_disclosable_classes("y", [*classes, "Sofia"]))
    assert mark_disclosable_classes("y", [*classes, "Priya"]) == [True, True, True, False]
