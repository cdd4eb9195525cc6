"""Text in columns of fixed width, as timing programs print it."""

import re
from itertools import pairwise

import numpy as np

from gpusampler.data.grids import CLOCK, TOP_ROWS, HeaderScore, Rows

_RULER = re.compile(r"[ +|]*[-=_]{2,}[-=_ +|]*")
_SAMPLE = 2000  # lines that show where the columns are
_STRAY_SHARE = 0.02  # of lines may run over a gap between columns, as a long name does


def fixed_width_rows(text: str, score: HeaderScore) -> Rows:
    """One row a line. A title is one cell, and each table under its own header has its own widths."""
    lines = [line.expandtabs().replace("\xa0", " ").rstrip() for line in text.splitlines()]
    scores = [score(line.split()) for line in lines[:TOP_ROWS]]
    names = lines[scores.index(max(scores))].split() if any(scores) else None
    starts = [
        index
        for index, line in enumerate(lines)
        if names and line.split()[:1] == names[:1] and 2 * score(line.split()) > max(scores)
    ]
    rows: Rows = [[line.strip()] for line in lines[: starts[0]]] if starts else []
    for start, end in pairwise([*(starts or [0]), len(lines)]):
        block, before = lines[start:end], lines[start - 1] if start else ""
        cuts = _cuts(block, has_header=bool(starts))
        cut = [_cells(line, cuts, is_header=bool(starts) and not at) for at, line in enumerate(block)]
        # "Chip" and "Gun" may stand on the line above "Time" and "Time".
        upper = _cells(before, cuts, is_header=True)
        stacked = [f"{above} {name}".strip() for above, name in zip(upper, cut[0], strict=False)]
        if starts and rows and not CLOCK.search(before) and score(stacked) > score(cut[0]):
            rows[-1], cut[0] = [], stacked
        rows += cut
    return rows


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
    width = max(map(len, [header, *sample])) + 1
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
    for (previous, previous_end), (start, end) in pairwise(spans):
        close = has_header and start - previous_end == 1
        surname = close and not named[start:end].any() and not CLOCK.search(sample[0][start:end])
        first_word = close and named[previous_end - 1] and named[start] and not filled[previous:start].any()
        last_word = close and named[previous_end - 1] and not filled[start:end].any()
        if not (surname or last_word or (first_word and named[previous:previous_end].all())):
            cuts.append(start)
    return cuts


def _runs(flags: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
