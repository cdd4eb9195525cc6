"""Several columns of labels crossed into one axis, with a cell for every combination."""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from gpusampler.core.protocols import Arrays
from gpusampler.data.cells import fold

FEW_LABELS = 4  # a column with more, such as the club, is taken as a sample of all that there could be
MOST_LABELS, MOST_CELLS = 120, 500  # the curves' cost grows as the square of the labels, and with the cells
OTHERS, BLANK = "(others)", "(blank)"


@dataclass(frozen=True)
class Factors:
    columns: list[str]
    labels: list[list[str]]  # of each column. OTHERS stands for the rarest, and for those not seen.

    @classmethod
    def of_rows(cls, groups: pd.DataFrame, *, first_whole: bool) -> Self:
        """`first_whole` keeps the first column's labels as they are, for a model that does not pool them."""
        counts = [_filled(column).value_counts().sort_index() for _, column in groups.items()]
        counts = [each[each > 0].sort_values(ascending=False, kind="stable") for each in counts]
        pooled = [len(each) > FEW_LABELS and not (first_whole and at == 0) for at, each in enumerate(counts)]
        sizes = [
            min(len(x) + 1, MOST_LABELS) if own else len(x) for x, own in zip(counts, pooled, strict=True)
        ]
        while math.prod(sizes) > MOST_CELLS and max(shrinkable := np.multiply(sizes, pooled)) > 2:
            sizes[int(shrinkable.argmax())] -= 1
        labels = [
            sorted(map(str, each.index[: size - own])) + [OTHERS] * own
            for each, size, own in zip(counts, sizes, pooled, strict=True)
        ]
        return cls(list(groups), labels)

    @classmethod
    def of(cls, inputs: Arrays) -> Self:
        """A fit by sex, or one of release 0.1.0, has one column."""
        if "group_labels" not in inputs:
            return cls([str(inputs["axis_columns"][0])], [inputs["sex_names"].tolist()])
        parts = np.split(inputs["group_labels"], inputs["group_label_counts"].cumsum()[:-1])
        return cls(inputs["group_columns"].tolist(), [part.tolist() for part in parts])

    def arrays(self) -> Arrays:
        return {
            "group_columns": np.array(self.columns),
            "group_labels": np.concatenate(self.labels),
            "group_label_counts": np.array(self.shape),
        }

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    @cached_property
    def codes(self) -> np.ndarray:
        """(columns, cells): each cell's labels."""
        return np.indices(self.shape).reshape(len(self.shape), -1)

    @property
    def cell_names(self) -> np.ndarray:
        return np.array([" / ".join(cell) for cell in itertools.product(*self.labels)])

    def cells_of(self, groups: pd.DataFrame) -> np.ndarray:
        """Each row's cell, or -1 where it has a label that the fit cannot place."""
        codes = []
        for labels, (_, column) in zip(self.labels, groups.items(), strict=True):
            column = _filled(column) if len(self.labels) > 1 else column.astype("category")
            found = positions(column.cat.categories, labels, len(labels) - 1 if OTHERS in labels else -1)
            codes.append(np.array([*found, -1])[column.cat.codes])
        if len(codes) == 1:
            return codes[0]
        return np.where(np.min(codes, axis=0) < 0, -1, np.ravel_multi_index(codes, self.shape, mode="clip"))

    def named(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """A table's columns of labels."""
        parts = zip(self.columns, self.labels, self.codes, strict=True)
        return {name: np.array(labels)[codes[cells]] for name, labels, codes in parts}


def positions(wanted: pd.Index | list, names: list[str], absent: int = -1) -> list[int]:
    """Of names however they are cased and spaced: "NYC 2010" finds "nyc-2010"."""
    exact, bare = ({form(name): at for at, name in reversed(list(enumerate(names)))} for form in (str, _bare))
    return [exact.get(str(name), bare.get(_bare(name), absent)) for name in wanted]


def _bare(name: object) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|\.0*$", "", fold(str(name)))


def _filled(column: pd.Series) -> pd.Series:
    """Most runners have no club, and that is no reason to leave them out."""
    column = column.astype("category")
    return column.cat.set_categories(list(dict.fromkeys([*column.cat.categories, BLANK]))).fillna(BLANK)
