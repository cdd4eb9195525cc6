"""What labels such as W40, SEH and MJU20 say of sex and age: the federations' schemes, as tables."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpusampler.data.cells import fold

SEXES = ("M", "F", "X")
MAN, WOMAN, OTHER, UNKNOWN = 0, 1, 2, -1
YOUNGEST, OLDEST = 5, 100
Span = tuple[float, float]

# Words that name a group of one sex, as a title or a file's name may.
_GROUP_WORDS = (
    "male males men mens boys masculine masculino masculina masculin masculins maschile maschili mannlich "
    "manner maenner hommes hombres varones homens herren heren mannen uomini mezczyzni mezczyzn menn herrer "
    "herrar maend miehet muzi",
    "female females women womens girls ladies feminine feminines feminino feminina femenino femenina feminin "
    "femminile femminili weiblich frauen femmes mujeres mulheres damen dames vrouwen donne kobiety kobiet "
    "kvinner kvinnor kvinder damer naiset zeny",
    "nonbinary",
)
# Words that mean a sex only in a cell of its own, or in a category.
_CELL_WORDS = (
    "man boy homme hombre varon homem masc uomo maschio mann herr herre mand mezczyzna mies",
    "woman girl lady femme mujer mulher fem donna femmina frau dame dam vrouw kobieta "
    "kvinne kvinna kvinde nainen",
    "nb enby divers diverse",
)
_GROUPS = {word: sex for sex, words in enumerate(_GROUP_WORDS) for word in words.split()}
SEX_WORDS = _GROUPS | {word: sex for sex, words in enumerate(_CELL_WORDS) for word in words.split()}
SEX_IN_NAME = re.compile(rf"(?<![a-z])(?:{'|'.join(_GROUPS)})(?:'?s)?(?![a-z])")

# Classes of age, as they are written alone or joined to a letter for the sex.
_CLASSES = {
    "senior": "s se sen sr senior seniors seniores senioren o open h hk hauptklasse",
    "veteran": "v vet vt vets veteran veterans veterano veterana veteranen master masters mas mst ma ak sv",
    "junior": "j ju jun jr junior juniors junioren juniores jugend",
    "espoir": "es espoir espoirs promesa promesas promesse prom",
    "under": "u sub ku",
    "youth": "bb ea po be mi ca",
}
_CLASS_OF = {word: name for name, words in _CLASSES.items() for word in words.split()}
_AGE_WORDS = {"age", "ages", "aged", "years", "year", "yrs", "yr", "y", "yo", "ans", "anos", "anni", "jahre"}
_AGE_WORDS |= {"jaar", "lat", "ar", "cat", "kat", "group", "ag", "de", "des", "du", "do", "les", "elite"}
_JUNIORS, _ESPOIRS, _YOUNGEST_ADULT = (16, 19), (20, 22), 18
# Fédération française d'athlétisme. Masters of five years replaced veterans of ten in November 2019.
_FRENCH: dict[str, Span] = {"bb": (5, 6), "ea": (7, 9), "po": (10, 11), "be": (12, 13), "mi": (14, 15)}
_FRENCH |= {"ca": (16, 17), "ju": (18, 19), "es": _ESPOIRS, "se": (23, 34), "m10": (85, np.inf)}
_FRENCH |= {f"m{step}": (35 + 5 * step, 39 + 5 * step) for step in range(10)}
_FRENCH |= {f"v{step}": (30 + 10 * step, 39 + 10 * step) for step in range(1, 5)} | {"v5": (80, np.inf)}
_FRENCH_WORDS = {"masters?": "m", "veterane?s?": "v", "seniors?": "se", "espoirs?": "es", "juniors?": "ju"}
_FRENCH_WORDS |= {
    "cadet(te)?s?": "ca",
    "minimes?": "mi",
    "hommes?|masculins?": "h",
    "femmes?|feminin(es?)?": "f",
}
_FRENCH_LABEL = re.compile(rf"([hf])?({'|'.join(sorted(_FRENCH, reverse=True))})([hmf])?")
# FIDAL's juniors. Its seniors and masters, SM and SF40, follow the general rule.
_ITALIAN = {f"{kind}{sex}": ages for kind, ages in (("j", (18, 19)), ("p", _ESPOIRS)) for sex in "mf"}

_RANGE = re.compile(
    r"(?<![\d.])(\d{1,2}) ?(?:-+|to|bis|a|_|tot|t/m) ?[mfw]?(\d{1,3})(?!\d)|^[a-z]+ ?(\d\d)(\d[49])$"
)
_UP_TO = re.compile(r"(\d+) ?(?:and|&|or)? ?(?:under|younger|below|u\b)|(?:<=|≤|up to|hasta|do|bis) ?(\d+)")
_BELOW = re.compile(r"(?:under|unter|sub|moins de|(?<![a-z]{3})u|<)[ -]?(\d+)")
_FROM = re.compile(
    r"(\d+) ?(?:\+|plus|(?:and|&|or|et|und|en|y|o|i|e) ?"
    r"(?:over|up|older|above|plus|alter|ouder|mas|wiecej|oltre))"
    r"|(?:over|>=?|≥|mas de|(?<![a-z\d])\+) ?(\d+)"
)
# Distances, the lengths of timed events, start groups and places, whose numbers are no ages.
_NO_AGE = re.compile(
    r"(?<![a-z\d])(?:[\d.,]+ ?- ?)?[\d.,]+ ?(?:kms?|mi|mile[sr]?|hrs?|hours?|std|min|kg|lbs?)\b"
    r"|(?<![a-z\d-])(?<!- )[\d.,]+ ?[kh]\b|\b(?:wave|corral|block|welle|sas) ?[\d-]+|[\d.,]+ ?%.*"
    r"|\(\d+\.?\)$|^\d+\.? (?=(?!a)[a-z]{1,2}\d)|^\d+\. |(?<=\w\w\w) ?/ ?\d+$"
    r"|^.*(?=\([mfw] ?\d\d?\)$)"  # a name before (F34)
)


@dataclass(frozen=True)
class Category:
    """Inclusive ages, NaN where the label gives none."""

    sex: int = UNKNOWN
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class _Label:
    """One label's parts, before the others in its column settle what they mean."""

    text: str
    letter: str = ""  # for the sex
    named_sex: int = UNKNOWN
    age_class: str = ""
    number: int = 0  # the one number of a label that has no strange word
    strange: bool = False


def sex_in_title(text: str) -> int:
    """That of "Women's results" or "M40-44"; UNKNOWN for none, and for "Men and women"."""
    folded = re.sub(r"non\W*b", "nonb", fold(text))
    named = {_GROUPS[word] for word in re.findall("[a-z]+", folded) if word in _GROUPS}
    if not named and folded.strip(": ") in SEX_WORDS:
        return SEX_WORDS[folded.strip(": ")]
    if not named and (short := re.fullmatch(r"([mfw]) ?-?\d\d(-\d\d|\+)?", folded)):
        return MAN if short[1] == "m" else WOMAN
    return named.pop() if len(named) == 1 else UNKNOWN


def sexes_of(texts: Sequence[str], name: str) -> list[int]:
    """For the cells of a column of sexes, headed `name`."""
    labels = [_label(fold(text)) for text in texts]
    seen = {label.letter for label in labels}
    letters = _letters(seen) | {"v": WOMAN, "k": WOMAN, "z": WOMAN}
    if "v" in seen and re.search("sexo|genero", fold(name)):
        letters |= {"v": MAN, "m": WOMAN}  # varón and mujer
    if {"u", "d"} <= {label.text for label in labels} and "m" not in seen:
        letters["u"] = MAN  # uomo and donna
    words = SEX_WORDS | letters | {"other": OTHER}
    return [words.get(label.text.strip("."), _sex(label, letters)) for label in labels]


def categories_of(
    texts: Sequence[str],
    *,
    about_age: bool = True,
    exact: bool = False,
    own: Mapping[str, Category] | None = None,
) -> list[Category]:
    """A column's labels are read together, as V40 is a woman beside M40 and a veteran beside FV40.

    Bare numbers start bands only in a column that is `about_age`, and are ages in an `exact` one.
    `own` is the user's map from folded labels, and comes first.
    """
    folded, own = [fold(text) for text in texts], own or {}
    if any(re.fullmatch(r"[a-z]+ ?-?\d\d ?- ?1", text) for text in folded):  # K30 - 1 is first among K30
        folded = [text if text in own else re.sub(r"(?<=\d) ?- ?\d+$", "", text) for text in folded]
    others = [text for text in dict.fromkeys(folded) if text not in own]
    found = _french(others) or _general(others, about_age=about_age, exact=exact)
    meanings = dict(zip(others, found, strict=True)) | dict(own)
    return [meanings[text] for text in folded]


def span_of(text: str) -> Span | None:
    """The ages of "40-44", "U20" or "70+". An open lower end gets the ages that such a band mostly holds."""
    low: float
    if match := _RANGE.search(text):
        low, high = (int(number) for number in match.groups() if number)
    elif match := _UP_TO.search(text):
        low, high = 0, int(match[1] or match[2])
    elif match := _BELOW.search(text):
        low, high = 0, int(match[1]) - 1
    elif match := _FROM.search(text):
        return int(match[1] or match[2]), np.inf
    else:
        return None
    if high < max(low, YOUNGEST) or (low < YOUNGEST and high >= 99):
        return None
    if low < YOUNGEST:
        low = _YOUNGEST_ADULT if high > 21 else max(YOUNGEST, high - 4)
    return low, np.inf if high >= 99 else high


def _label(text: str) -> _Label:
    label = _Label(" ".join(_NO_AGE.sub(" ", re.sub(r"non\W*b", "nonb", text)).split()))
    words = re.findall("[a-z]+", re.sub(r"'s\b", "", label.text))
    for word in words:
        if word in SEX_WORDS:
            label = replace(label, named_sex=SEX_WORDS[word])
        elif word in _AGE_WORDS:
            continue
        elif parts := _sex_and_class(word, alone=len(words) == 1):
            label = replace(label, letter=label.letter or parts[0], age_class=label.age_class or parts[1])
        else:
            label = replace(label, strange=True)
    numbers = re.findall(r"(\d+)(?:[.,]\d+)?", label.text)
    return replace(label, number=int(numbers[0])) if len(numbers) == 1 and not label.strange else label


def _sex_and_class(word: str, *, alone: bool) -> tuple[str, str] | None:
    """ "vm" is a veteran man, "mv" too, and "vsr" a Dutch senior woman."""
    if word in ("mm", "mf"):  # masters, in Italy and Spain
        return word[1], "veteran"
    if word in ("pm", "pf"):
        return word[1], "espoir"
    if len(word) == 1 and word in "mfwlhdkvxnz" and (alone or word != "v"):
        return word, ""
    if word in _CLASS_OF:
        return "", _CLASS_OF[word]
    if word[-1] in "mfwlh" and word[:-1] in _CLASS_OF:
        return word[-1], _CLASS_OF[word[:-1]]
    if word[0] in "mfwlhdkvx" and word[1:] in _CLASS_OF:
        return word[0], _CLASS_OF[word[1:]]
    return None


def _letters(seen: Collection[str]) -> dict[str, int]:
    """The sex of each letter, given the others that the column uses."""
    letters = {"m": MAN, "h": MAN, "f": WOMAN, "w": WOMAN, "l": WOMAN, "x": OTHER}
    if {"f", "w"} & set(seen):
        return letters | {"d": OTHER}  # divers beside weiblich
    letters |= dict.fromkeys("dk", WOMAN)  # Damen, kobiety, kvinner
    if "m" in seen:
        letters |= dict.fromkeys("nz", WOMAN)  # naiset, ženy
    if "h" in seen and not {"d", "k", "v"} & set(seen):
        letters["m"] = WOMAN  # mujer beside hombre
    return letters


def _sex(label: _Label, letters: Mapping[str, int]) -> int:
    return label.named_sex if label.named_sex != UNKNOWN else letters.get(label.letter, UNKNOWN)


def _french(texts: list[str]) -> list[Category] | None:
    """None unless most labels are French, and some could be nothing else."""
    texts = short = [_NO_AGE.sub("", text) for text in texts]
    for word, letters in _FRENCH_WORDS.items():
        short = [re.sub(rf"\b({word})\b", letters, text) for text in short]
    found = [_FRENCH_LABEL.fullmatch(re.sub(r"[\s./-]", "", text)) for text in short]
    known = [match for match in found if match]
    if 2 * len(known) <= sum(map(bool, texts)) or not any(
        match
        and (
            match[2] in ("es", "m0")
            or "h" in (match[1], match[3])
            or re.match(r"se\b|se[mf]$|[mv]\d[mf]$", text)
        )
        for match, text in zip(found, texts, strict=True)
    ):
        return None
    ages = _FRENCH | ({"se": (23, 39)} if any(match[2][0] == "v" for match in known) else {})
    sexes = {"h": MAN, "m": MAN, "f": WOMAN}
    return [
        Category(sexes.get(match[1] or match[3], UNKNOWN), *ages[match[2]]) if match else Category()
        for match in found
    ]


def _general(texts: list[str], *, about_age: bool, exact: bool) -> list[Category]:
    labels = list(map(_label, texts))
    seen = {label.letter for label in labels}
    letters = _letters(seen)
    aged = {label.letter for label in labels if not label.age_class and re.search(r"\d", label.text)}
    senior = {label.letter for label in labels if label.age_class == "senior"}
    classed = {label.age_class for label in labels if label.letter == "m"}
    if not seen & set("fwldk") and ("v" in senior or ({"m", "v"} <= aged and "veteran" not in classed)):
        letters["v"] = WOMAN  # vrouwen beside mannen
    if {label.text for label in labels} & set("abc"):  # start groups
        labels = [
            replace(label, letter="", strange=True) if len(label.text) == 1 else label for label in labels
        ]
    if not seen & {"f", "w"}:  # 50M beside 100M is in miles
        labels = [_Label("") if re.fullmatch(r"\d+ ?m", label.text) else label for label in labels]

    sexes = [_sex(label, letters) for label in labels]
    spans = [span_of(label.text) for label in labels]
    lone = {at: label for at, label in enumerate(labels) if label.number and not spans[at]}
    for at, band in _numbered(lone, about_age=about_age, exact=exact).items():
        spans[at] = band
    ranked = [(sex, span) for sex, span in zip(sexes, spans, strict=True) if span]
    italian = any(re.fullmatch(r"s[mf]\d\d", label.text) for label in labels)
    categories = []
    for label, sex, span in zip(labels, sexes, spans, strict=True):
        peers = [ages for other, ages in ranked if other == sex] or [ages for _, ages in ranked]
        if span and np.isinf(span[1]):  # 40+ beside 50+
            span = (
                span[0],
                min((low for low, _ in peers if low > span[0] + 4 and np.isinf(_)), default=np.inf) - 1,
            )
        elif not span and not label.strange and not re.search(r"\d", label.text):
            span = (italian and _ITALIAN.get(label.text)) or _unnumbered(label, sex, ranked)
        categories.append(Category(sex, *(span or ())))
    return categories


def _numbered(lone: Mapping[int, _Label], *, about_age: bool, exact: bool) -> dict[int, Span]:
    """A lone number, as in M40, starts a band if the column's numbers step by five, and else is an age."""
    children = {at: label.number for at, label in lone.items() if label.age_class == "junior"}
    spans: dict[int, Span] = {
        at: (max(YOUNGEST, n - 4), n) for at, n in children.items() if YOUNGEST <= n < 20
    }
    numbers = {at: label.number for at, label in lone.items() if at not in children}
    starts = sorted(set(numbers.values()))
    adults = [start for start in starts if start > 23]
    stepped = bool(adults) and all(start % 5 == 0 for start in adults)
    if not exact and len(starts) < 4 and OLDEST in starts:  # M50 beside M100 is a distance
        return spans
    bare = not any(lone[at].letter or lone[at].age_class or lone[at].named_sex >= 0 for at in numbers)
    if exact and (bare or not stepped or len(starts) < 4):
        return spans | {at: (age, age) for at, age in numbers.items()}
    if stepped and (about_age or not bare) and starts[0] >= YOUNGEST:
        width = 5 if any(start % 10 and start > 35 for start in adults) or len(adults) == 1 else 10
        for at, start in numbers.items():
            following = min((other for other in starts if other > start), default=OLDEST)
            reach = start + 2 if start < 16 else max(start + width, 35 if start < 30 else 0)
            spans[at] = (start, min(following, reach) - 1)
    elif (
        not bare
        and starts[0] >= YOUNGEST
        and len(adults) > 3
        and not any(lone[at].age_class for at in numbers)
    ):
        spans |= {at: (age, age) for at, age in numbers.items()}
    return spans


def _unnumbered(label: _Label, sex: int, bands: list[tuple[int, Span]]) -> Span | None:
    """Seniors are the adults below the veterans, unless other bands hold those, as where seniors are old."""
    peers = [ages for _, ages in bands]
    veterans = [low for low, _ in peers if low >= 30]
    if sex == MAN and min((low for other, (low, _) in bands if other == MAN and low >= 30), default=0) == 40:
        veterans = [low for low in veterans if low != 35]  # in Britain only women are veterans at 35
    if label.age_class in ("junior", "espoir"):
        return (_JUNIORS if label.age_class == "junior" else _ESPOIRS) if veterans else None
    is_senior = label.age_class == "senior" or (
        sex != UNKNOWN and not label.age_class and "elite" not in label.text
    )
    if not is_senior or not veterans or any(low <= 27 <= high for low, high in peers):
        return None
    return _YOUNGEST_ADULT, min(*veterans, 35 if label.text in ("msr", "vsr") else 40) - 1
