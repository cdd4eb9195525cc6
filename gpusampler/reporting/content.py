"""What a page is made of. All text here is plain: the template escapes it."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HALF_PAGE_LETTERS = 62
_NAME_LETTERS = 30  # a longer name of a row is wrapped
_WRAPPED_LETTERS = 12  # a long word


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # in small print, as for an interval
    flagged: bool = False
    # Its cells in CSV, by what each adds to the column's name. By default, `text` and then `detail`.
    values: Mapping[str, str] | None = None
    link: str = ""

    @classmethod
    def with_interval(cls, text: str, low: str, high: str) -> "Cell":
        return cls(text, f"{low} to {high}", values={"": text, "low": low, "high": high})

    @classmethod
    def span(cls, low: str, high: str) -> "Cell":
        return cls(f"{low} to {high}", values={"low": low, "high": high})


Row = Sequence[Cell | str]


class Fact(NamedTuple):
    """A headline figure."""

    name: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Chart:
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    folded: bool = False  # shown only on request
    whole_row: bool = False  # never set beside another
    worded: Collection[int] = ()  # the columns of names or sentences, which are set left and wrap

    @property
    def wide(self) -> bool:
        """Too wide for half of the page."""
        return self.whole_row or self._letters(operator.add, _NAME_LETTERS) > _HALF_PAGE_LETTERS

    @property
    def least_letters(self) -> int:
        """Its width with each detail under its text, and words wrapped. The type shrinks to fit that."""
        return self._letters(max, _WRAPPED_LETTERS)

    def _letters(self, joined: Callable[[int, int], int], most_of_words: int) -> int:
        longest_words = [max(name.split(), key=len, default="") for name in self.header]
        widths = [
            max(len(x) if isinstance(x, str) else joined(len(x.text), len(x.detail)) for x in column)
            for column in zip(*self.rows, *filter(None, [longest_words]), strict=True)
        ]
        widths[0] = min(widths[0], _NAME_LETTERS)
        return sum(2 + (min(x, most_of_words) if at in self.worded else x) for at, x in enumerate(widths))


@dataclass(frozen=True)
class Calculator:
    """`templates/calculators/NAME.html` has its fields and answers, and `NAME.js` works those out.

    The first sees `data` as a Jinja variable, and the second as JSON: see `templates/calculator.js`.
    """

    name: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Section:
    name: str  # in the menu
    title: str
    text: Sequence[str]
    blocks: Sequence[Chart | Table | Calculator]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Story:
    """A fit's answer, for a reader who is no statistician."""

    subject: str
    headline: str
    lead: str
    facts: Sequence[Fact] = ()
    sections: Sequence[Section] = ()
