"""Race distances as people name them, and the fastest time in which anybody can run one."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import fold
from gpusampler.data.checkpoints import HALF_KM, MARATHON_KM, MILE_KM, checkpoint_name
from gpusampler.data.output import format_time

_MARATHON = "marath?(?:on|ona)"
# In the order in which they are looked for, as the first holds the second.
_NAMED_KM = {
    rf"(?:half|halb|halve|halv|semi|demi|mezza|media|medio|meia|mitja|po[lł]|puoli|1/2) ?{_MARATHON}"
    r"|\b(?:half|hm|semi|mezza)\b": HALF_KM,
    rf"(?<!ultra)(?<!ultra )(?<!mini)(?<!mini )(?<!quarter )(?<!viertel)(?<!kwart){_MARATHON}"
    r"|\bfull\b": MARATHON_KM,
    r"\bparkrun\b": 5.0,
}
_NUMBER_WORDS = {"one": "1", "five": "5", "ten": "10", "fifteen": "15", "twenty": "20", "fifty": "50"}
_MEASURED = re.compile(
    r"(?<![\d.])(\d+(?:\.\d+)?) ?(kms?|k|kilomet(?:er|re)s?|mi|mile[sr]?|met(?:er|re)s?|m)(?![a-z])"
)
_NO_PLAIN_RUN = re.compile(
    r"iron ?man|athlon|relay|staffel|\d ?(h|hrs?|hours?)\b|(first|second|1st|2nd) half"
)
_SHORTEST_KM, _LONGEST_KM = 0.1, 1000.0

# World records and bests of 2025 or 2026: km, and the men's and the women's seconds.
_RECORDS = np.array(
    [
        (0.1, 9.58, 10.49),
        (0.4, 43.03, 47.6),
        (1, 132, 149),
        (5, 755, 834),
        (10, 1571, 1726),
        (HALF_KM, 3402, 3772),
        (MARATHON_KM, 7235, 7796),
        (50, 9523, 10794),
        (100, 21935, 23591),
        (100 * MILE_KM, 39099, 44374),
    ]
)
_RECORD_MARGIN = 0.97  # records fall, and courses run downhill
# Age, and the least factor by which the best of that age are slower than the record. It lies inside the age
# standards of World Masters Athletics for the marathon, where the old lose least.
_AGE_FACTORS = np.array(
    [(5, 1.35), (10, 1.15), (14, 1.04), (18, 1), (38, 1), (50, 1.07), (60, 1.17), (70, 1.3), (80, 1.5),
     (90, 1.85), (100, 2.3)]
)  # fmt: skip
_BEST_AGE = 28
WORLD_CLASS = 1.25  # times the fastest possible for a sex and age: 2:26 for a man's marathon


@dataclass(frozen=True)
class RaceDistance:
    """`km` is NaN where nothing tells it. One that is not `stated` was judged from the times alone."""

    km: float = np.nan
    source: str = ""  # "option", "column", "name", "splits" or "times"

    @property
    def stated(self) -> bool:
        return self.source not in ("", "times")


def parse_distance(text: str | float) -> float:
    """Kilometres in "marathon", "half", "10k", "10mi" or "5000m". A bare number is kilometres."""
    typed = fold(str(text)).replace(",", ".") if not re.search(r"\d,000", str(text)) else fold(str(text))
    if text in ("13.1", "26.2"):
        raise InputError(f"the distance {text} may be miles or kilometres: write {text}mi or {text}k")
    if re.fullmatch(r"\d+(\.\d+)?", typed):
        km = _exact(float(typed) / (1000 if float(typed) > _LONGEST_KM else 1))
    else:
        km = np.nan if typed.startswith("-") else distance_in("1 mile" if typed == "mile" else typed)
    if not _SHORTEST_KM <= km <= _LONGEST_KM:
        raise InputError(
            f"{option('distance')} takes marathon, half, 10k, 10mi, 5000m and the like, not {text!r}"
        )
    return km


def distance_in(name: str) -> float:
    """The one distance that a name such as "Leeds Half Marathon" holds; NaN for none or several."""
    text = re.sub(r"(?<=\d)(?:,(?=000\b)|[,. ](?=\d{3} ?m(?:et\w+)?\b))", "", fold(name))
    text = re.sub(r"[-_]", " ", re.sub(r"(?<=\d),(?=\d)", ".", text))
    if _NO_PLAIN_RUN.search(text):
        return np.nan
    text = re.sub(
        rf"\b({'|'.join(_NUMBER_WORDS)})(?= ?(mile|k\b))", lambda word: _NUMBER_WORDS[word[1]], text
    )
    found = {
        _exact(float(number) * _unit_km(unit, float(number))) for number, unit in _MEASURED.findall(text)
    }
    for pattern, km in _NAMED_KM.items():
        text, count = re.subn(pattern, " ", text)
        found |= {km} if count else set()
    return found.pop() if len(found) == 1 and 0 not in found else np.nan


def distance_name(km: float) -> str:
    """As `parse_distance` reads it: "marathon", "half", "10k" or "10mi"."""
    return "marathon" if km == MARATHON_KM else checkpoint_name(km)


def fastest_possible_s(
    distance_km: ArrayLike, sex: ArrayLike = "M", age: ArrayLike = np.nan, age_high: ArrayLike | None = None
) -> np.ndarray:
    """A little inside the record for that distance, sex and age. The arguments broadcast.

    Any sex but "F" gets the men's bound, an unknown age the open one, and a band from `age` to `age_high`
    that of its fastest age. An unknown distance gives NaN, which no time is under.
    """
    km = np.asarray(distance_km, float)
    longest = _RECORDS[-1, 0]
    men, women = (
        np.exp(np.interp(np.log(km), np.log(_RECORDS[:, 0]), np.log(seconds))) * np.maximum(km / longest, 1)
        for seconds in _RECORDS.T[1:]
    )
    low = np.asarray(age, float)
    best_age = np.clip(_BEST_AGE, low, low if age_high is None else np.asarray(age_high, float))
    factor = np.nan_to_num(np.interp(best_age, *_AGE_FACTORS.T), nan=1.0)
    return _RECORD_MARGIN * np.where(np.asarray(sex) == "F", women, men) * factor


def slowest_bound_s(distance_km: ArrayLike, age: np.ndarray, age_high: np.ndarray) -> np.ndarray:
    """For each distance, a time that `fastest_possible_s` exceeds for none of these ages."""
    youngest, oldest = np.fmin.reduce(age_high, initial=_BEST_AGE), np.fmax.reduce(age, initial=_BEST_AGE)
    return np.maximum(*(fastest_possible_s(distance_km, "F", end) for end in (youngest, oldest)))


def are_too_fast(
    seconds: np.ndarray, distance_km: float, sex: np.ndarray, age: np.ndarray, age_high: np.ndarray
) -> np.ndarray:
    """Whether each time is under `fastest_possible_s`, which is worked out only for those that could be."""
    near = np.flatnonzero(seconds < slowest_bound_s(distance_km, age, age_high))
    found = np.zeros(len(seconds), bool)
    found[near] = seconds[near] < fastest_possible_s(distance_km, sex[near], age[near], age_high[near])
    return found


def refuse_impossible_time(
    seconds: float, distance_km: float, sex: str = "M", age: float = np.nan, age_high: float | None = None
) -> None:
    """For one typed time, by the bound that skips a file's row."""
    fastest = float(fastest_possible_s(distance_km, sex, age, age_high))
    if seconds < fastest:
        who = {"M": "man", "F": "woman"}.get(sex, "runner") + ("" if np.isnan(age) else f" of {age:g}")
        raise InputError(
            f"no {who} runs the {distance_name(distance_km)} in {format_time(seconds)}, or in under "
            f"{format_time(fastest)}: if the race was shorter, give {option('distance')}"
        )


def _unit_km(unit: str, number: float) -> float:
    """10M is ten miles, and 5000m five kilometres."""
    if unit.startswith("met") or (unit == "m" and number >= 200):
        return 0.001
    return 1.0 if unit.startswith("k") else MILE_KM


def _exact(km: float) -> float:
    """42k, 42.2k and 26.2mi all name the marathon."""
    return next((exact for exact in (HALF_KM, MARATHON_KM) if int(exact) <= km < exact + 0.04), round(km, 6))
