"""Names of timing points and their distances."""

import re
from functools import lru_cache

from gpusampler.data.cells import fold

MARATHON_KM = 42.195
HALF_KM = MARATHON_KM / 2
MILE_KM = 1.609344

_FILLER = re.compile(
    r"splits?|time|zeit|temps|tiempo|tempo|tijd|cumulative|cum|elapsed|checkpoint|chip|netto|net|h*:?mm:ss"
    r"|zwischen|tussen|passage|parcial|parziale|intertempo|miedzy|czas|mell[oae][mn]|tid|intermediate|mark|point"
    r"|(?<![a-z])(at|in|x|t|s|cp|mat|hms|secs?|seconds|mins?|minutes|hours|ms)(?![a-z])"
)
_HALF = re.compile(
    r"(1st|first)?(half(way|marathon)?|hm|halb(marathon)?|semi|mezza|(media|mezza|semi)marath?ona?)|13\.1"
)
_UNIT = r"(k|kms?|kilomet(?:er|re)s?|mi|miles?|m)"
_DISTANCE = re.compile(rf"(\d+(?:\.\d+)?){_UNIT}|(?!m\d){_UNIT}(\d+(?:\.\d+)?)")


@lru_cache(maxsize=1 << 15)
def checkpoint_km(name: str) -> float | None:
    """The distance of "10K", "split_5k", "Mile 20" or "half"; None for other names, such as "10K pace"."""
    text = re.sub(r"(?<=\d)[,_](?=\d)", ".", fold(name))
    text = re.sub(r"[^a-z\d.]|(?<!\d)\.|\.(?!\d)", "", _FILLER.sub("", text))
    if _HALF.fullmatch(text):
        return HALF_KM
    match = _DISTANCE.fullmatch(text)
    if not match:
        return None
    number, unit = float(match[1] or match[4]), match[2] or match[3]
    km = number * (1 if unit[0] == "k" else 0.001 if unit == "m" and number >= 200 else MILE_KM)
    return next((exact for exact in (HALF_KM, MARATHON_KM) if abs(km - exact) < 0.035), km) or None


def checkpoint_name(km: float) -> str:
    """The one name of a distance: "5k", "half" or "20mi"."""
    if km == HALF_KM:
        return "half"
    in_miles = abs(km - round(km, 3)) > 1e-9
    return f"{km / MILE_KM:g}mi" if in_miles else f"{km:g}k"
