import pytest

from nbmagic.schema_inference.column_names import ColumnNameHint, find_date_part_columns


@pytest.mark.parametrize(
    "name", ["EmployeeNumber", "EMPLOYEENUMBER", "employee_number", "Employée number 2"]
)
def test_from_name_normalizes_case_separators_and_accents(name):
    assert ColumnNameHint.from_name(name).words == ("employee", "number")


@pytest.mark.parametrize(
    ("attribute", "matches", "non_matches"),
    [
        ("is_key", "order_id userid mrn sku", "paid invoice_no"),
        ("is_numbering", "order_id invoice_no #", "number_of_rooms"),
        ("has_key_suffix", "ward_nr wardid", "paid"),
        ("is_pii_key", "mrn patient patient# card_no", "sku product_id visits_per_user"),
        ("is_person", "seen_by last_name assigned_to 姓名", "patient_type product_name"),
        ("is_group", "subject device_id", "patient_type"),
        ("is_time", "day week_number", "lead_time number"),
        ("is_birth_date", "DOB birth_date", "newborn_visit"),
        ("may_be_birth_date", "DOB dateofbirth", "order_date"),
        ("is_quantity", "price age", "zip"),
        ("is_scale", "age", "visits_per_year"),
        ("is_code", "zip store_id", "lines_of_code"),
        ("is_category", "TrafficType Pclass", "YearsAtCompany age_group"),
        ("is_named_entity", "city_name CityOfBirth", "city_manager"),
    ],
)
def test_hint_separates_matching_names(attribute, matches, non_matches):
    names = [*matches.split(), *non_matches.split(), "", 7]
    actual = [name for name in names if getattr(ColumnNameHint.from_name(name), attribute)]
    assert actual == matches.split()


def test_find_date_part_columns_requires_same_affixes():
    columns = ["sale_day", "ship_month", "sale_year", "SaleMonth"]
    assert find_date_part_columns("sale_year", columns) == ("SaleMonth", "sale_day")
    assert find_date_part_columns("ship_month", columns) == ()
