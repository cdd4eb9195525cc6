"""Labelled points on the CPU; the twin of kernels/labelled.cu."""

import numpy as np

from gpusampler.backends.cpu.philox import uniforms
from gpusampler.backends.cpu.simd import LANES, inlined, kernel, store
from gpusampler.backends.labelled import (
    ROUND_STREAM,
    SIDE_STREAM,
    SUREST_LOGIT,
    Blocks,
    Dealt,
    Key,
    Points,
    Round,
)


class CpuLabelled:
    """A sweep sets `labels`, shaped (chains, points), and `imputed`, (chains, latent rows, dimensions)."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.labels = np.empty((0, len(points.values)), np.int32)
        self.imputed = np.empty((0, 0, points.values.shape[1]), np.float32)
        self._dealing: tuple[np.ndarray, Blocks, Key, tuple] | None = None

    def look_up(self, chains: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, latent = self.points.values[points], self.points.latent[points]
        if self.imputed.size:
            values[latent >= 0] = self.imputed[chains[latent >= 0], latent[latent >= 0]]
        return self.labels[chains, points], values

    def deal(self, blocks: Blocks, turns: Round, key: Key) -> Dealt:
        points, halves = self.points, 2 * len(blocks.sizes)
        dealt = Dealt(
            np.zeros((halves, points.group_count), np.int32),
            np.zeros((halves, points.feature_count)),
            np.zeros(halves // 2),
        )
        data = points.values, points.groups, points.latent, self.imputed
        _deal(data, self._members(blocks, key), tuple(turns), tuple(dealt))
        return dealt

    def _members(self, blocks: Blocks, key: Key) -> tuple:
        """They are listed once for all the rounds of a move."""
        kept = self._dealing
        if kept is None or kept[0] is not self.labels or kept[1] is not blocks or kept[2] != key:
            words = np.uint64(key.seed), key.number, key.first_chain
            kept = self._dealing = self.labels, blocks, key, _list_members(self.labels, tuple(blocks), words)
        return kept[3]


@inlined
def fill_features(values: np.ndarray, row: int, features: np.ndarray) -> None:
    dimensions = values.shape[1]
    features[0] = 1
    for axis in range(dimensions):
        features[1 + axis] = values[row, axis]
    if len(features) > 1 + dimensions:
        column = np.uint64(1 + dimensions)  # unsigned, which spares the test for a negative index
        for axis in range(1, 1 + dimensions):
            for other in range(1, 1 + axis):
                features[column] = features[axis] * features[other]
                column += np.uint64(1)


@kernel
def _list_members(labels: np.ndarray, blocks: tuple, key: tuple) -> tuple:
    """The points to deal: their turns, their uniforms, and rows of their chain, point, block and side."""
    (of_cluster, sides, anchors, sizes, _), (seed, number, first_chain) = blocks, key
    room = 1
    for label in labels.ravel():
        room += of_cluster[label] >= 0
    turns, chances, members = (
        np.empty(room, np.float32),
        np.empty(room, np.float32),
        np.empty((room, 4), np.int32),
    )
    count, drawn = 0, np.empty(2 * LANES, np.float32)
    for chain in range(len(labels)):
        for first in range(0, labels.shape[1], LANES):
            store(drawn, 0, uniforms(seed, first, number, first_chain + chain, ROUND_STREAM))
            store(drawn, LANES, uniforms(seed, first, number, first_chain + chain, SIDE_STREAM))
            for point in range(first, min(first + LANES, labels.shape[1])):
                label, at = np.uint64(labels[chain, point]), np.uint64(count)
                block = np.uint64(max(of_cluster[label], 0))  # every point is written, which spares a branch
                turns[at], chances[at] = drawn[point - first] * sizes[block], drawn[LANES + point - first]
                members[at, 0], members[at, 1], members[at, 2], members[at, 3] = (
                    chain,
                    point,
                    block,
                    sides[label],
                )
                count += (
                    (of_cluster[label] >= 0) & (point != anchors[block, 0]) & (point != anchors[block, 1])
                )
    return turns[:count], chances[:count], members[:count]


@kernel
def _deal(data: tuple, listed: tuple, turns: tuple, dealt: tuple) -> None:
    (values, groups, latent, imputed), (own_turns, chances, members) = data, listed
    slopes, offsets, first_turn, stop_turn = turns
    counts, statistics, log_chances = dealt
    due, count = np.empty(len(members) + 1, np.uint32), 0
    for member, turn in enumerate(own_turns):
        due[np.uint64(count)] = member
        count += (first_turn <= turn) & (turn < stop_turn)
    features = np.empty(slopes.shape[1])
    for member in due[:count]:
        chain, point, block = members[member, 0], np.uint64(members[member, 1]), np.uint64(members[member, 2])
        if latent[point] < 0:
            fill_features(values, point, features)
        else:
            fill_features(imputed[chain], latent[point], features)
        logit = offsets[block, groups[point]]
        for column in range(len(features)):
            logit += slopes[block, column] * features[column]
        likelier, sureness = int(logit > 0), min(abs(logit), SUREST_LOGIT)
        odds, side = np.exp(-sureness), members[member, 3]
        if side < 0:
            side = likelier ^ int(chances[member] < odds / (1 + odds))
        log_chances[block] -= np.log(1 + odds) + sureness * (side != likelier)
        half = np.uint64(2 * np.int64(block) + side)
        counts[half, groups[point]] += 1
        for column in range(len(features)):
            statistics[half, column] += features[column]
