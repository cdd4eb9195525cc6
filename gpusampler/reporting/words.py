"""Numbers and lists as the report words them."""

import re
from collections.abc import Iterable, Sequence

PEOPLE = {"M": "men", "F": "women", "X": "sex X"}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def proper(label: str) -> str:
    """A race's or a standard's label as a name: "nyc-2010" is "NYC 2010". Capitals that it has are kept."""
    if label == "race":  # the reader's label where there is no name
        return "this race"
    name = re.sub(r"[-_](?=[\w])", " ", label) if label.islower() else re.sub(r"-(?=\d{4}$)", " ", label)
    if not label.islower():
        return name
    initials = "(?!(st|mt|ft)$)[b-df-hj-np-tv-z]{2,4}"  # no word lacks a vowel
    return " ".join(word.upper() if re.fullmatch(initials, word) else capital(word) for word in name.split())


def cyclic_runs(chosen: Sequence[bool]) -> list[tuple[int, int]]:
    """The first and last index of each unbroken run, where the end leads on to the start."""
    size = len(chosen)
    starts = [at for at in range(size) if chosen[at] and not chosen[at - 1]]
    ends = [at for at in range(size) if chosen[at] and not chosen[(at + 1) % size]]
    return [(start, min(ends, key=lambda end: (end - start) % size)) for start in starts]


def listed(items: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 0, signed: bool = False) -> str:
    """With a true minus sign, and never "-0"."""
    rounded = round(float(value), digits) + 0.0
    return f"{rounded:{'+' * (signed and rounded != 0)},.{digits}f}".replace("-", "−")


def tidied(text: str) -> str:
    """With decimals cut to about four figures, as a covariate's grid has many; and "1-2" as "1 to 2"."""

    def cut(match: re.Match[str]) -> str:
        return f"{float(match[0]):.{max(4, len(match[1]))}g}"

    return re.sub(r"(\d+)\.\d+", cut, re.sub(r"(?<=\d)-(?=-?\d)", " to ", text))


def duration_span(low: float, high: float) -> str:
    """Such as "27 to 29 min"."""
    first, last = duration(low), duration(high)
    return f"{first.removesuffix(' ' + last.split()[1])} to {last}"


def duration(minutes: float) -> str:
    """A length of time to two or three figures, such as "26 min" or "45 s"."""
    size = abs(minutes)
    if size < 1:
        return f"{number(60 * minutes)} s"
    if size < 180:
        return f"{number(minutes, 1 if size < 9.95 else 0)} min"
    return f"{number(minutes / 60, 1 if size < 597 else 0)} h"
