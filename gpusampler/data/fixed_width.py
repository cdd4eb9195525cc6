"""Text in columns of fixed width, as timing programs print it."""

import re
from itertools import pairwise

import numpy as np

from gpusampler.data.grids import CLOCK, TOP_ROWS, HeaderScore, Rows

_RULER = re.compile(r"[ +|]*[-=_]{2,}[-=_ +|]*")
_SAMPLE = 2000  # lines that show where the columns are
_WIDEST = 2000  # characters; whatever lies further right is one cell
_STRAY_SHARE = 0.02  # of lines may run over a gap between columns, as a long name does


def fixed_width_rows(text: str, score: HeaderScore) -> Rows:
    """One row a line. A title is one cell, and each table under its own header has its own widths."""
    lines = [line.expandtabs().replace("\xa0", " ").rstrip() for line in text.splitlines() or [""]]
    starts = _header_lines(lines, score)
    rows: Rows = [[line.strip()] for line in lines[: starts[0]]] if starts else []
    for start, end in pairwise([*(starts or [0]), len(lines)]):
        block, before = lines[start:end], lines[start - 1] if start else ""
        cuts = _cuts(block, has_header=bool(starts))
        timed = [at for at, line in enumerate(block) if CLOCK.search(line) or line.lstrip()[:1].isdigit()]
        last = max(timed, default=len(block))  # below it come notes, and the next table's titles
        cut = [
            [line.strip()]
            if at > last and not _RULER.fullmatch(line)
            else _cells(line, cuts, is_header=bool(starts) and not at)
            for at, line in enumerate(block)
        ]
        # "Chip" and "Gun" may stand on the line above "Time" and "Time".
        upper = _cells(before, cuts, is_header=True)
        stacked = [f"{above} {name}".strip() for above, name in zip(upper, cut[0], strict=False)]
        if starts and rows and not CLOCK.search(before) and score(stacked) > score(cut[0]):
            rows[-1], cut[0] = [], stacked
        rows += cut
    return rows


def _header_lines(lines: list[str], score: HeaderScore) -> list[int]:
    """A title may hold as many known words as the header, but stands further from the first time."""
    top = [line for line in lines[:TOP_ROWS] if line and not _RULER.fullmatch(line)]
    ranks = [(score(line.split()), bool(CLOCK.search(below))) for line, below in pairwise([*top, ""])]
    best = max(range(len(top)), key=lambda at: (all(ranks[at]), ranks[at][0]), default=None)
    if best is None or not (points := ranks[best][0]):
        return []
    first = top[best].split()[:1]
    return [
        at for at, line in enumerate(lines) if line.split()[:1] == first and 2 * score(line.split()) > points
    ]


def _cells(line: str, cuts: list[int], *, is_header: bool) -> list[str]:
    if _RULER.fullmatch(line):
        return []
    if not (is_header or CLOCK.search(line) or "  " in line.strip()):
        return [line.strip()]
    # A word that runs over a cut, such as a time of ten hours, stays whole on the side of its middle.
    edges = [_outside_words(line, cut) for cut in cuts]
    return [line[start:end].strip() for start, end in pairwise([0, *edges, len(line)])]


def _outside_words(line: str, cut: int) -> int:
    if " " in line[cut - 1 : cut + 1] or cut >= len(line):
        return cut
    start, end = line.rfind(" ", 0, cut) + 1, f"{line} ".find(" ", cut)
    return start if cut - start < end - cut else end


def _cuts(block: list[str], *, has_header: bool) -> list[int]:
    """Where each column but the first starts: by the ruler, or else by the gaps that the lines share."""
    header = block[0] if has_header else ""
    timed = [line for line in block[has_header:] if CLOCK.search(line)] or block
    sample = timed[:: 1 + len(timed) // _SAMPLE]
    width = min(max(map(len, [header, *sample])) + 1, _WIDEST)
    ink = np.array([header, *sample], f"U{width}").view(np.uint32).reshape(-1, width) > ord(" ")
    named, filled = ink[0], ink[1:].mean(axis=0) > _STRAY_SHARE
    spans = _runs(named | filled)
    for ruler in filter(_RULER.fullmatch, block[:3]):
        if len(dashes := [run.span() for run in re.finditer("[-=_]+", ruler)]) > 2:
            # Some programs rule two columns as one, which a gap before a named time shows.
            times = [a for a, b in spans if named[a:b].any() and CLOCK.search(sample[0][a:b])]
            hidden = [a for a in times if any(filled[c : a - 1].any() for c, d in dashes if c < a < d)]
            return sorted({start for start, _ in dashes[1:]} | set(hidden))

    cuts: list[int] = []
    for (_, previous_end), (start, end) in pairwise(spans):
        close = has_header and start - previous_end == 1
        is_surname = not named[start:end].any() and not CLOCK.search(sample[0][start:end])
        # A word of the header with nothing below it belongs to its neighbour, by preference the left one.
        is_empty = not filled[start:end].any() or not filled[cuts[-1] if cuts else 0 : start].any()
        if not (close and (is_surname or (named[previous_end - 1] and is_empty))):
            cuts.append(start)
    return cuts


def _runs(flags: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
