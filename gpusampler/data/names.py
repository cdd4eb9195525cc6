"""Runners' names and bibs, for a list that will be published. No other column is ever taken for them."""

import re
from collections.abc import Mapping

import pandas as pd

from gpusampler.data.cells import to_text
from gpusampler.data.headers import fields_named, name_key

_WHOSE = "(runners?|athletes?|participants?|person|competitor|entrant)?"
# Patterns of `name_key`, in the languages that the reader knows.
_GIVEN = f"{_WHOSE}((first|given|fore|f)name|first|vorname|prenom|imie|voornaam|forn(avn|amn)|etunimi)"
_FAMILY = (
    f"{_WHOSE}((last|family|sur|l)name|last|(nach|familien)name|nazwisko|cognome|apellidos?|sobrenome"
    "|achternaam|e[tf]tern(avn|amn)|sukunimi)"
)
_WHOLE = (
    f"{_WHOSE}((full|display)?name(ctz)?)|(park)?runner|athlete|participant|competitor|nom|nombre|nome|naam"
    "|navn|namn|nimi|nomprenom|namevorname|imieinazwisko|nombreyapellidos|atleta|teilnehmer|coureur|zawodnik"
)
_SURE_BIB = "bib|race|runner|st|dossard|dorsal|pett"  # a bare "No" may be a place
_LONGEST_BIB = 8  # a "Number" that is longer is a telephone's, or a licence's
_EMAIL_OR_DATE = r"\S+@\S+|\(?\b\d{1,4}[-./]\d\d?[-./]\d{2,4}\b\)?|\(\*?(19|20)\d\d\)"


def runner_names(rows: pd.DataFrame, chosen: Mapping[str, str]) -> pd.Series:
    """From one column, or from those of given and family names. Empty where there is none."""
    if "runner" in chosen:
        return _chosen(rows, chosen["runner"])
    given, family, whole = (_first_filled(rows, _named(rows, x)) for x in (_GIVEN, _FAMILY, _WHOLE))
    # Beside "Vorname", "Name" is the family name. Beside "Cognome", "Nome" is the given one.
    given, family = given.where(given != "", whole), family.where(family != "", whole)
    return pd.Series(list(map(_joined, given, family)), dtype=object)


def runner_bibs(rows: pd.DataFrame, chosen: Mapping[str, str]) -> pd.Series:
    if "bib" in chosen:
        return _chosen(rows, chosen["bib"])
    names = [name for name in rows if "bib" in fields_named(str(name))]
    names.sort(key=lambda name: not re.search(_SURE_BIB, name_key(str(name))))
    return _first_filled(rows, [x for x in names if _text(rows[x]).str.len().max() <= _LONGEST_BIB][:1])


def _joined(given: str, family: str) -> str:
    """Either may be the whole name already."""
    shorter, longer = sorted((given, family), key=len)
    is_part = f" {shorter} ".replace(",", " ") in f" {longer} ".replace(",", " ")
    return longer if is_part else f"{given} {family}".strip()


def _named(rows: pd.DataFrame, pattern: str) -> list[object]:
    return [name for name in rows if re.fullmatch(pattern, name_key(str(name)))]


def _chosen(rows: pd.DataFrame, name: str) -> pd.Series:
    """By name, or else by position from 1. The reader has refused any other, and an empty one means none."""
    names = [each for each in rows if name and name_key(str(each)) == name_key(name)]
    return _first_filled(rows, names or ([rows.columns[int(name) - 1]] if name.isdecimal() else []))


def _first_filled(rows: pd.DataFrame, names: list) -> pd.Series:
    """Several files may call one thing by several names."""
    filled = pd.Series("", range(len(rows)), dtype=object)
    for name in names:
        filled = filled.where(filled != "", _text(rows[name]))
    return filled


def _text(column: pd.Series) -> pd.Series:
    text = pd.Series(to_text(column).fill_null(""), dtype="string[pyarrow]")
    return text.str.replace(_EMAIL_OR_DATE, "", regex=True).str.strip(" ,;\t\r\n").astype(object)
