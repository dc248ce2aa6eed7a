"""Split durations such as "1h15m", "3 horas 18 minutos" and "PT1H15M" into their components."""

import re
from collections import Counter
from itertools import pairwise

from nbmagic.parsing.units import get_conversion_factor
from nbmagic.parsing.values import get_most_common

# The digits and the unit of each component, such as [("1", "h"), ("15", "min")].
DurationComponents = list[tuple[str, str]]

# In English, German, French, Spanish, Italian, Portuguese, Dutch, Chinese and Japanese. A final "s"
# is optional.
_UNIT_NAMES = {
    "yr": "y yr year jahr jahre jahren an année año ano anno anni jaar 年",
    "month": "mo mon mth month monat monate monaten mois mes mês meses mese mesi maand maanden "
    "个月 ヶ月",
    "week": "w wk week woche wochen semaine semana settimana settimane weken 周 週間",
    "day": "d day tag tage tagen j jour día dia giorno giorni dag dagen 天 日",
    "h": "h hr hour std stunde stunden heure hora ora ore uur 小时 時間",
    "min": "min mn minute minuten minuto minuti minuut 分 分钟",
    "s": "s sec second sek sekunde sekunden seconde seconden seg segundo secondo secondi 秒",
    "ms": "ms millisecond",
}
_UNIT_BY_NAME = {name: unit for unit, names in _UNIT_NAMES.items() for name in names.split()}
_CALENDAR_UNITS = frozenset({"yr", "month", "week"})  # Among these, "m" is a month, not a minute.
_NEXT_SMALLER_UNIT = {"h": "min", "min": "s"}  # For a last component without a unit, as in "1h15".
_COMPONENT = re.compile(
    r"(?P<digits>\d+(?:[.,]\d+)*) ?(?P<unit_name>[^\W\d_]*)\.?"
    r"(?:[,:]? ?|,? (?:and|und|et|y|e|en|&) )(?=\d|$)"
)
_AMBIGUOUS_COMPONENT = re.compile(r"[\d.,]+ ?m(?![^\W\d])")
_ISO_8601 = re.compile(
    r"p(?:(?P<yr>\d+)y)?(?:(?P<month>\d+)m)?(?:(?P<week>\d+)w)?(?:(?P<day>\d+)d)?"
    r"(?:t(?:(?P<h>\d+)h)?(?:(?P<min>\d+)m)?(?:(?P<s>\d+(?:\.\d+)?)s)?)?"
)


def split_duration(text: str, column_unit: str | None) -> DurationComponents:
    """Return the components of lowercase `text`, or an empty list if it is not a duration.

    `column_unit` determines whether "m" is a month or a minute.
    """
    if iso_match := _ISO_8601.fullmatch(text):
        return [(digits, unit) for unit, digits in iso_match.groupdict().items() if digits]
    components: DurationComponents = []
    position = 0
    while position < len(text):
        if not (match := _COMPONENT.match(text, position)):
            return []
        position, unit_name = match.end(), match["unit_name"]
        if unit_name == "m":
            unit: str | None = "month" if column_unit in _CALENDAR_UNITS else "min"
        elif not unit_name and components and position == len(text):
            unit = _NEXT_SMALLER_UNIT.get(components[-1][1])
        else:
            unit = _UNIT_BY_NAME.get(unit_name) or _UNIT_BY_NAME.get(unit_name.removesuffix("s"))
        if unit is None:
            return []
        components.append((match["digits"], unit))
    is_descending = all(
        get_conversion_factor(larger_unit, smaller_unit) > 1
        for (_, larger_unit), (_, smaller_unit) in pairwise(components)
    )
    return components if is_descending else []


def infer_duration_unit(texts: list[str]) -> str | None:
    """Return the unit for a column of lowercase `texts`, or None if they use under two time units.

    It is the most frequent leading unit among those that give "m" the right meaning.
    """
    # The units that do not depend on the meaning of "m".
    units = {
        unit
        for text in texts
        for _, unit in split_duration(_AMBIGUOUS_COMPONENT.sub("", text).strip(), None)
    }
    is_calendar_scale = bool(units & _CALENDAR_UNITS) and units <= {*_CALENDAR_UNITS, "day"}
    default_unit = "month" if is_calendar_scale else "min"
    durations = [*filter(None, (split_duration(text, default_unit) for text in texts))]
    if len({unit for components in durations for _, unit in components}) < 2:
        return None
    leading_units = (components[0][1] for components in durations)
    counts = Counter(x for x in leading_units if (x in _CALENDAR_UNITS) == is_calendar_scale)
    return get_most_common(counts) or default_unit
