"""The tables of a saved web page, as rows of text. Nothing is fetched and no script is run."""

from typing import Any

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.categories import sex_in_title
from gpusampler.data.fixed_width import fixed_width_rows
from gpusampler.data.grids import TOP_ROWS, HeaderScore, Rows

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6", "p")
_SORT_KEYS = "//td//span[@hidden or contains(translate(@style, ' ', ''), 'display:none')]"
_BREAKS = ("br", "div", "p", "li")


def page_tables(text: str, score: HeaderScore) -> dict[str, Rows]:
    """By number from 1. Tables with one header are one table, with their headings as rows between them."""
    import lxml.etree

    parser = lxml.etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    page = lxml.etree.fromstring(text.encode(), parser)
    if page is None:
        raise InputError("the file is empty")
    lxml.etree.strip_elements(page, "script", "style", "sup", with_tail=False)
    for key in page.xpath(_SORT_KEYS):
        key.clear(keep_tail=True)
    for element in page.iter(*_BREAKS):
        element.tail = f"\n{element.tail or ''}"

    tables: dict[tuple[str, ...], Rows] = {}
    results: set[Any] = set()
    titles: Rows = []
    header: tuple[str, ...] = ()
    for element in page.iter("table", "pre", *_HEADINGS):
        if element.tag in _HEADINGS:
            titles = [*titles[-2:], [_text(element)]] if _text(element) else titles
        elif not results.intersection(element.iterancestors("table")):  # within those are runners' details
            rows = (
                fixed_width_rows("".join(element.itertext()), score)
                if element.tag == "pre"
                else _rows(element)
            )
            names = max(rows[:TOP_ROWS], key=score, default=[])
            if score(names):
                results.add(element)
            if score(names) or max(map(len, rows), default=0) != len(header):
                header = tuple(names)
            tables.setdefault(header, []).extend(titles + rows)
            titles = [] if len(header) > 1 else titles
    found = [rows for names, rows in tables.items() if len(names) > 1]
    if not found:
        raise InputError(
            "this web page holds no table, perhaps as a script draws it: "
            "use the site's CSV or Excel export, or paste the results into a spreadsheet"
        )
    sexes = [
        next((row[0] for row in rows[:3] if len(row) == 1 and sex_in_title(row[0]) >= 0), "")
        for rows in found
    ]
    if all(sexes) and len(set(sexes)) == len(found):
        return dict(zip(sexes, found, strict=True))
    return {str(number): rows for number, rows in enumerate(found, 1)}


def _text(element: Any) -> str:
    return " ".join(("".join(element.itertext()) if len(element) else element.text or "").split())


def _rows(table: Any) -> Rows:
    """A cell that spans rows is repeated in each, and one that spans columns fills the first."""
    rows: Rows = [[_text(caption)] for caption in table.iterchildren("caption")]
    hanging: dict[int, tuple[int, str]] = {}  # by column: the last row that a cell reaches, and its text
    for number, row in enumerate(table.xpath("tr | */tr")):
        cells: list[str] = []
        for cell in [*row.iterchildren("td", "th"), None]:
            while hanging.get(len(cells), (-1, ""))[0] >= number:
                cells.append(hanging[len(cells)][1])
            if cell is not None:
                for text in ["" if _holds_a_list(cell) else _text(cell)] + [""] * (
                    _span(cell, "colspan") - 1
                ):
                    if (depth := _span(cell, "rowspan")) > 1:
                        hanging[len(cells)] = (number + depth - 1, text)
                    cells.append(text)
                limits.check_limit(len(cells), limits.MAX_COLUMNS, "columns")
        rows.append(cells)
    return rows


def _holds_a_list(cell: Any) -> bool:
    return len(cell) > 0 and next(cell.iter("table", "pre"), None) is not None


def _span(cell: Any, attribute: str) -> int:
    value = cell.get(attribute, "")
    return min(int(value), 1000) if value.isdecimal() else 1  # the most that browsers allow
