"""What column names mean, and which columns the user chose."""

import re
from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.limits import MAX_CHECKPOINTS, MAX_COLUMNS, check_limit
from gpusampler.core.spelling import option
from gpusampler.data.axes import GROUP_FIELDS
from gpusampler.data.categories import Category
from gpusampler.data.cells import fold
from gpusampler.data.checkpoints import MARATHON_KM, checkpoint_km
from gpusampler.data.tables import Table
from gpusampler.data.times import UNIT_SECONDS

# Patterns of `name_key`: English, German, French, Spanish, Portuguese, Italian, Dutch, Polish and Nordic.
_WHOSE = "(runners?|athletes?|participants?|person|competitor|entrant)?"
_SEX_AND_AGE = "(.*name)?(sexage|agesex|genderage|agegender)|ags|sag"
_NAMES = {
    "sex": rf"{_WHOSE}(sex|gender|gend?|sx|g|s|m[fw][xd]?|fm|hf|hd|mv|mk|malefemale|geschl(echt)?|sex[eo]"
    r"|sesso|gener[eo]|genre|gesl(acht)?|k[oj]+n+|p[l3]e(c|ae)|sukupuoli|pohlavi)"
    r"(code|id|identity|name|label|m[fw][xd]?)?"
    rf"|{_SEX_AND_AGE}|sexgender|(is)?(female|male|woman|man)",
    "age": rf"{_WHOSE}(race(day)?)?(age|ag|alter|edad|edat|eta|idade|idd|leeftijd|alder|wiek|ika|vek)"
    rf"((on|at)?(the)?(race|event)?(day|date)?|(in)?(years?|yrs?|y))|{_SEX_AND_AGE}",
    "birth": rf"{_WHOSE}(yob|dob|byear|born|yearborn|birth(year|yr|date|day)?|(year|date)ofbirth)"
    r"|jahrgang|jg|jahrg|jhg|geb(urts)?(jahr|datum)|geb|(annee|date)?(de)?naiss(ance)?|nee?(en|le)"
    r"|(ano|fecha|data|f)?(de)?nas?c(imi?ento)?|(anno|data)(di)?nascita|geb(oorte)?(jaar|datum)"
    r"|rocznik|rocnik|(rok|data)ur(odzenia)?|fodd|fodt|fodsels(ar|aar|dato)|fodelsear|syntymavuosi",
    "band": rf"{_WHOSE}(age|gender|sex)*(band|group|grp|class|cat|category|div|division|range|bracket)"
    r"(name|code|label)?|ag|ak|ac|(alters|alders|leeftijds)?(klasse?|gruppe?|groep)"
    r"|(leeftijds)?[ck]at(eg|egori[ea]?|egorija)?(wiek(owa)?|dage|(de)?edad)?|grupo(de)?edad"
    r"|escalao|faixa(etaria)?|sarja",
    "race": r"(race|event|course|marathon|contest)(name|title|id)?|veranstaltung|wettbewerb|epreuve|carrera"
    r"|prueba|gara|wedstrijd|bieg",
    "distance": r"(race|event)?(distance|dist)(km|mi|miles|m|length)?|strecke|distan(z|cia|za|se|s)"
    r"|afstand|dystans|km|miles?",
    "year": r"(race|event)?(year|yr|dates?)|(year|date)of(race|event)|jahr|annee|ano|anno|jaar|rok|ar"
    r"|edition|datum",
    "status": r".*status|state?us|statut|estado|(finish|result)code|remarks?|notes?|comments?|dnf|dns|dq|dsq"
    r"|disqualified|wheelchair|handcycle|finished|finisher|(event|sub)group(label)?"
    r"|(race|event|athlete|entry)?type|discipline",
    "place": r"(overall|oa|gesamt|general)?(place|pl|plc|pos|position|rank|platz|rang|clt|classement|puesto"
    r"|posicion|posizione|plaats|positie|miejsce|mce|plass|plac(ering)?)(overall|gesamt|general|open)?|overall",
    "bib": r"bib(number|no|num|nr)?|(runner|race|start?|st)(no|nr|number|nummer)|dossard|dorsal|no|number|num"
    r"|pettorale|pett|nu?m?e?rstartowy",
    "runner": rf"{_WHOSE}(id|(full|display|first|last|sur)?name(ctz)?)|(park)?runner|athlete|nom|nombre"
    r"|nome|naam|navn|namn|nazwisko|imie|prenom|cognome|vorname|nachname",
    "split": r"(split|checkpoint|(timing)?(point|mat))(name|label|km|mi|miles?)?|location",
    "start": r"start(time|zeit|tod)?",
}
_NET = "netto|nett|neto|net|chip|reel|reale?|puce|liquido"
_GUN = "gun|clock|gross|brutto|bruto|brut|sparo"
_FINAL = "finishing|finisher|finish|official|officiel|oficial|oficjalny|offiziell?e?|ufficiale|uff|finale?"
_FINAL += "|ziel|endzeit|eind|slutt?|meta|mety|arrivee|arrivo|llegada|loppu"
_DURATION = "time|tim$|zeit|tijd|tid|temps|tps|tiempo|tempo|czas|^cas|aika|chrono|duration|elapsed"
_TIME = f"{_DURATION}|results?|resulta(?:t|do|at)|risultato|uitslag"
_TIME += "|ergebnis|wynik|tulos|marca|mark|performance|perf"
_UNITS = {
    "milliseconds": "milliseconds|millis|ms",
    "seconds": "seconds|secs?|sekunden|s",
    "minutes": "minutes|minuten|mins?",
    "hours": "hours|hrs?|h",
    "days": "days",
}
_FILLER = "overall|total|full|race|run|marathon|in|decimal|h*mmss|hms|hhmm|formatted|str|text"
_FILLER += "|taken|completion|gesamt|lauf|athlete|runner|totaal|totale|de|course|biegu|^t|format"
_FINISH_NAME = re.compile(f"({'|'.join([_NET, _GUN, _FINAL, _TIME, _FILLER, *_UNITS.values()])})+")
# Net time comes before an unspecified time, and that before gun time.
_FINISH_RANKS = (
    (_NET, 0),
    (_GUN, 3),
    (_FINAL, 1),
    (f"{_TIME}|seconds|minutes|^hours|^secs|^marathon$", 2),
    ("^(overall|total[e]?|totaal|gesamt)$", 4),
)
# In a nested name such as person.age the last part counts, unless it lies within one of these.
_OTHER_SUBJECT = re.compile("pace|start|team|club|split|lap|leg|rank|place|pos|best|prev|grade|swim|bike|\\d")
_NUMBER_CELL = re.compile(r"[\d\s.,/-]*\d\s*")
_TIME_CELL = re.compile(r"\s*\d+:\d\d[\d:.,]*\s*")

FIELDS = ("finish", "sex", "age", "birth", "band", "race", "year", "status", "bib", "runner", "split")
EXTRA_FIELDS = ("outcome", "covariate", *GROUP_FIELDS)
SETTINGS = ("unit", "header", "sheet", "women", "race_name", "categories", "unreadable")
_SYNONYMS = {"time": "finish", "finish_s": "finish", "gender": "sex", "course": "race", "age_band": "band"}
_SYNONYMS |= dict.fromkeys(("birth_year", "yob"), "birth")


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def finish_rank(name: str) -> int | None:
    """0 for a name of the net time up to 3 for the gun time; None if it names no finish time."""
    key = name_key(name)
    if checkpoint_km(name) == MARATHON_KM:
        return 4
    if len(key) > 40 or not _FINISH_NAME.fullmatch(key):
        return finish_rank(inner) if (inner := _inner_name(name)) else None
    return next((rank for words, rank in _FINISH_RANKS if re.search(words, key)), None)


def _inner_name(name: str) -> str | None:
    """The "age" of person.age, and the "gender" of gender.value."""
    outer, _, inner = re.sub(r"\.(value|text|display|formatted)$", ".", name).rpartition(".")
    if not outer or " " in name or _OTHER_SUBJECT.search(fold(outer)) or checkpoint_km(outer):
        return None
    return inner if len(inner) > 2 else None if inner else outer


def names_a_duration(name: str) -> bool:
    """True of "Chip Time" and "net_s"; "Chip" may as well be a chip's number, and "Finish" a place."""
    return bool(named_unit(name) or re.search(_DURATION, name_key(name)))


def may_name_a_pace(name: str) -> bool:
    """Tempo is a time in Italian and Portuguese, and a pace from Germany to Poland and Norway."""
    return "tempo" in name_key(name)


def named_unit(name: str) -> str | None:
    """The unit in "finish_s", "Time (min)" or "netSeconds"."""
    words = re.findall("[a-z]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    for unit, spellings in _UNITS.items():
        if words and ":" not in name and (re.fullmatch(spellings, words[-1]) or words[-1].endswith(unit)):
            return unit
    return None


@lru_cache(maxsize=2 * MAX_COLUMNS)
def fields_named(name: str) -> frozenset[str]:
    key = name_key(name)
    fields = {field for field, pattern in _NAMES.items() if re.fullmatch(pattern, key)}
    if finish_rank(name) is not None:
        fields.add("finish")
    elif checkpoint_km(name):
        fields.add("checkpoint")
    if not fields and (inner := _inner_name(name)):
        return fields_named(inner)
    return frozenset(fields)


def header_score(cells: list[str], chosen: Mapping[str, str]) -> int:
    """Counts known names, and most those that a title lacks. Times, or numbers and few names, are data."""
    numbers = sum(1 for cell in cells if _NUMBER_CELL.fullmatch(cell))
    if "outcome" not in chosen and (
        len(cells) < max(2, 2 * numbers) or any(map(_TIME_CELL.fullmatch, cells))
    ):
        return 0
    wanted = {name_key(name) for field, name in chosen.items() if field not in SETTINGS} - {""}
    names = {cell for cell in cells if re.search(r"[^\W\d]", cell) and len(cell) < 80}
    if "outcome" in chosen:  # the names of a race's columns mean nothing here
        return sum(name_key(name) in wanted for name in names)
    known = sum(bool(fields_named(name)) or name_key(name) in wanted for name in names)
    if known <= numbers or not (known > 1 or len(names) == len(cells) > 2):
        return 0
    return known + 2 * len(
        {"finish", "sex", "age"} & {field for name in names for field in fields_named(name)}
    )


def choice(**columns: str) -> str:
    """For a message: choice(finish="COLUMN") is --column finish=COLUMN, or its keyword in Python."""
    return option("columns", columns)


class IfPresent(str):
    """A column's name in `columns` that is passed over for a file without it."""


def field_named(given: str) -> str:
    """A key of `columns` in its usual spelling."""
    field = fold(given).replace("-", "_")
    return _SYNONYMS.get(field, field)


def checked_choices(columns: Mapping[str, object] | None) -> dict[str, str]:
    """The user's `columns`, with known fields only."""
    chosen = {}
    for given, column in (columns or {}).items():
        field = field_named(given)
        if field not in FIELDS + EXTRA_FIELDS + SETTINGS and not checkpoint_km(field):
            fields = ", ".join(FIELDS + EXTRA_FIELDS + SETTINGS)
            raise InputError(
                f"{option('columns')} has no field {given!r}: use {fields}, or a checkpoint such as 10k"
            )
        chosen[field] = column if isinstance(column, IfPresent) else str(column)
    if "unit" in chosen:
        unit = named_unit(chosen["unit"])
        if not unit:
            raise InputError(
                f"{option('columns', {'unit': chosen['unit']})} names none of {', '.join(UNIT_SECONDS)}"
            )
        chosen["unit"] = unit
    if chosen.get("header") == "none":
        chosen["header"] = "0"
    if not chosen.get("header", "0").isdecimal():
        raise InputError(
            f"{option('columns', {'header': chosen['header']})} is neither a row number nor none"
        )
    if chosen.get("unreadable", "skip") != "skip":
        raise InputError(f"unreadable takes only one value: {option('columns', {'unreadable': 'skip'})}")
    return chosen


class Columns:
    """One table's columns by field, and a record of those that were taken."""

    def __init__(
        self, table: Table, chosen: Mapping[str, str], categories: Mapping[str, Category] | None = None
    ) -> None:
        self.categories = categories or {}  # the user's own
        self.table = table
        self.chosen = chosen
        self.rows = len(table.frame)
        self.taken: dict[str, str] = {}
        self._named: dict[str, list[int]] = {}
        for index, name in enumerate(table.header):
            for field in fields_named(name):
                self._named.setdefault(field, []).append(index)
        for field in self._named.keys() - {"checkpoint", *chosen}:
            check_limit(len(self._named[field]), MAX_CHECKPOINTS, f"columns named as {field}")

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
            return list(self._named.get(field, ()))
        name = self.chosen[field]
        if not name:
            return []
        position = self.position(name)
        if position is None:
            names = ", ".join(self.table.frame.columns[:100])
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
