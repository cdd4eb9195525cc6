"""What column names mean, and which columns the user chose."""

import re
from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.cells import fold
from gpusampler.data.checkpoints import MARATHON_KM, checkpoint_km
from gpusampler.data.tables import Table
from gpusampler.data.times import UNIT_SECONDS

_WHOSE = "(runners?|athletes?|participants?)?"
_NAMES = {
    "sex": rf"{_WHOSE}(sex|gender|gend?|sx|g|s|m[fw]x?|fm|hf|mv|malefemale|geschlecht|sex[eo]|sesso|genero?"
    r"|genre|geslacht|k[oj]+n+|plec)(code|id|identity|name|label|m[fw][xd]?)?"
    r"|sexage|agesex|genderage|agegender|sexgender|(is)?(female|male|woman|man)",
    "age": rf"{_WHOSE}(race(day)?)?(age|ag|alter|edad|eta|idade|leeftijd|alder|wiek|ika)"
    r"((on|at)?(the)?(race|event)?(day|date)?|(in)?(years?|yrs?|y))|sexage|agesex|genderage|agegender",
    "birth": rf"{_WHOSE}(yob|dob|byear|born|yearborn|birth(year|yr|date|day)?|(year|date)ofbirth)"
    r"|jahrgang|jg|jahrg"
    r"|geburts(jahr|datum)|(annee|date)?(de)?naissance|(ano|fecha)?(de)?nacimiento|geboorte(jaar|datum)",
    "band": rf"{_WHOSE}(age|gender|sex)*(band|group|grp|class|cat|category|div|division|range|bracket)"
    r"(name|code|label)?|ag|ak|alters(klasse|gruppe)|klasse?|kat|[ck]ategori[ea]",
    "race": r"(race|event|course|marathon)(name|title|id)?|veranstaltung|wettbewerb|epreuve|carrera",
    "distance": r"(race|event)?(distance|dist)(km|mi|miles)?|strecke|km|miles?",
    "year": r"(race|event)?(year|yr|date)|(year|date)of(race|event)|jahr|annee|ano|edition|datum",
    "status": r".*status|state?us|(finish|result)code|remarks?|notes?|comments?|dnf|dns|dq|dsq|disqualified"
    r"|wheelchair|handcycle|finished|finisher|(event|sub)group(label)?|(race|event|athlete|entry)?type"
    r"|discipline|(overall)?(place|pl|pos|position|rank|platz)(overall)?|overall",
    "bib": r"bib(number|no|num|nr)?|(runner|race|start)(no|nr|number|nummer)|dossard|dorsal|no|number",
    "runner": rf"{_WHOSE}(id|(full|display)?name(ctz)?)|runner|athlete",
    "split": r"(split|checkpoint|(timing)?(point|mat))(name|label|km|mi|miles?)?|location",
    "start": r"start(time|zeit|tod)?",
}
_NET = "netto|nett|neto|net|chip|reel|reale?|puce|liquido"
_GUN = "gun|clock|gross|brutto|bruto|brut"
_FINAL = "finishing|finisher|finish|official|officiel|oficial|ufficiale|final|ziel|endzeit|eind|slutt?"
_DURATION = "time|zeit|tijd|tid|temps|tiempo|tempo|czas|aika|chrono|duration|elapsed"
_TIME = f"{_DURATION}|results?|resulta(?:t|do)|ergebnis|wynik|marca|mark|performance"
_UNITS = {
    "milliseconds": "milliseconds|millis|ms",
    "seconds": "seconds|secs?|sekunden|s",
    "minutes": "minutes|minuten|mins?",
    "hours": "hours|hrs?|h",
    "days": "days",
}
_FILLER = "overall|total|full|race|run|marathon|in|decimal|h*mmss|hms|hhmm|formatted|str|text"
_FILLER += "|taken|completion|gesamt|lauf|athlete|runner"
_FINISH_NAME = re.compile(f"({'|'.join([_NET, _GUN, _FINAL, _TIME, _FILLER, *_UNITS.values()])})+")
# Net time comes before an unspecified time, and that before gun time.
_FINISH_RANKS = ((_NET, 0), (_GUN, 3), (_FINAL, 1), (f"{_TIME}|seconds|minutes|^hours|^secs|^marathon$", 2))
_NUMBER_CELL = re.compile(r"[\d\s.,/-]*\d\s*")
_TIME_CELL = re.compile(r"\s*\d+:\d\d[\d:.,]*\s*")

FIELDS = ("finish", "sex", "age", "birth", "band", "race", "year", "status", "bib", "runner", "split")
EXTRA_FIELDS = ("covariate", "group")
SETTINGS = ("unit", "header", "sheet", "women", "race_name")
_SYNONYMS = {"time": "finish", "finish_s": "finish", "gender": "sex", "course": "race", "age_band": "band"}
_SYNONYMS |= dict.fromkeys(("birth_year", "yob"), "birth")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def finish_rank(name: str) -> int | None:
    """0 for a name of the net time up to 3 for the gun time; None if it names no finish time."""
    key = name_key(name)
    if checkpoint_km(name) == MARATHON_KM:
        return 4
    if len(key) > 40 or not _FINISH_NAME.fullmatch(key):
        return None
    return next((rank for words, rank in _FINISH_RANKS if re.search(words, key)), None)


def names_a_duration(name: str) -> bool:
    """True of "Chip Time" and "net_s"; "Chip" may as well be a chip's number, and "Finish" a place."""
    return bool(named_unit(name) or re.search(_DURATION, name_key(name)))


def named_unit(name: str) -> str | None:
    """The unit in "finish_s", "Time (min)" or "netSeconds"."""
    words = re.findall("[a-z]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    for unit, spellings in _UNITS.items():
        if words and ":" not in name and (re.fullmatch(spellings, words[-1]) or words[-1].endswith(unit)):
            return unit
    return None


@lru_cache(maxsize=4096)
def fields_named(name: str) -> frozenset[str]:
    key = name_key(name)
    fields = {field for field, pattern in _NAMES.items() if re.fullmatch(pattern, key)}
    if finish_rank(name) is not None:
        fields.add("finish")
    elif checkpoint_km(name):
        fields.add("checkpoint")
    return frozenset(fields)


def header_score(cells: list[str], chosen: Mapping[str, str]) -> int:
    """Counts known names, and most those that a title lacks. Times, or numbers and few names, are data."""
    numbers = sum(1 for cell in cells if _NUMBER_CELL.fullmatch(cell))
    if len(cells) < max(2, 2 * numbers) or any(map(_TIME_CELL.fullmatch, cells)):
        return 0
    wanted = {name_key(name) for field, name in chosen.items() if field not in SETTINGS} - {""}
    names = {cell for cell in cells if re.search(r"[^\W\d]", cell) and len(cell) < 80}
    known = sum(bool(fields_named(name)) or name_key(name) in wanted for name in names)
    if known <= numbers or not (known > 1 or len(names) == len(cells) > 2):
        return 0
    return known + 2 * len(
        {"finish", "sex", "age"} & {field for name in names for field in fields_named(name)}
    )


def checked_choices(columns: Mapping[str, str | int] | None) -> dict[str, str]:
    """The user's `columns`, with known fields only."""
    chosen = {}
    for given, column in (columns or {}).items():
        field = fold(given).replace("-", "_")
        field = _SYNONYMS.get(field, field)
        if field not in FIELDS + EXTRA_FIELDS + SETTINGS and not checkpoint_km(field):
            fields = ", ".join(FIELDS + EXTRA_FIELDS + SETTINGS)
            raise InputError(f"--column has no field {given!r}: use {fields}, or a checkpoint such as 10k")
        chosen[field] = str(column)
    if "unit" in chosen:
        unit = named_unit(chosen["unit"])
        if not unit:
            raise InputError(f"--column unit= takes {', '.join(UNIT_SECONDS)}, not {chosen['unit']!r}")
        chosen["unit"] = unit
    if chosen.get("header") == "none":
        chosen["header"] = "0"
    if not chosen.get("header", "0").isdecimal():
        raise InputError(f"--column header= takes a row number or none, not {chosen['header']!r}")
    return chosen


class Columns:
    """One table's columns by field, and a record of those that were taken."""

    def __init__(self, table: Table, chosen: Mapping[str, str]) -> None:
        self.table = table
        self.chosen = chosen
        self.rows = len(table.frame)
        self.taken: dict[str, str] = {}

    def position(self, name: str) -> int | None:
        """By exact name, then by name in any case, then by position from 1."""
        names = list(self.table.frame.columns)
        if self.table.has_header:
            for spell in (str, fold, name_key):
                if spell(name) in (spelled := list(map(spell, names))):
                    return spelled.index(spell(name))
        return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(names) else None

    def positions(self, field: str) -> list[int]:
        """The user's choice (an empty one means none), or else every column with a name of this field."""
        if field not in self.chosen:
            return [index for index, name in enumerate(self.table.header) if field in fields_named(name)]
        name = self.chosen[field]
        if not name:
            return []
        position = self.position(name)
        if position is None:
            names = ", ".join(self.table.frame.columns)
            raise InputError(f"there is no column {name!r} for {field}: the columns are {names}")
        return [position]

    def find(self, field: str) -> list[pd.Series]:
        return [self.table.column(position) for position in self.positions(field)]

    def constant(self, field: str) -> str | None:
        """The value in `year=2010` or `sex=F`, where that names no column."""
        name = self.chosen.get(field)
        return name if name and self.position(name) is None else None

    def take(self, field: str, description: object, joiner: str = ", else ") -> None:
        earlier = self.taken[field] + joiner if field in self.taken else ""
        self.taken[field] = f"{earlier}{description}"
