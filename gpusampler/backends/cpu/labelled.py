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
        words = np.uint64(key.seed), key.number, key.first_chain
        _deal(data, self.labels, tuple(blocks), tuple(turns), words, tuple(dealt))
        return dealt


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
def _deal(data: tuple, labels: np.ndarray, blocks: tuple, turns: tuple, key: tuple, dealt: tuple) -> None:
    values, groups, latent, imputed = data
    of_cluster, sides, anchors, sizes, _ = blocks
    slopes, offsets, first_turn, stop_turn = turns
    seed, number, first_chain = key
    counts, statistics, log_chances = dealt
    features, drawn = np.empty(slopes.shape[1]), np.empty(2 * LANES, np.float32)
    for chain in range(len(labels)):
        turns_from = sides_from = -1  # the first point of the uniforms in each half of `drawn`
        for point in range(len(values)):
            label, lane = labels[chain, point], point % LANES
            block = of_cluster[label]
            if block < 0 or sizes[block] < first_turn:
                continue
            if turns_from != point - lane:
                turns_from = point - lane
                store(drawn, 0, uniforms(seed, turns_from, number, first_chain + chain, ROUND_STREAM))
            turn = drawn[lane] * sizes[block]
            if not first_turn <= turn < stop_turn or point == anchors[block, 0] or point == anchors[block, 1]:
                continue
            if latent[point] < 0:
                fill_features(values, point, features)
            else:
                fill_features(imputed[chain], latent[point], features)
            logit = offsets[block, groups[point]]
            for column in range(len(features)):
                logit += slopes[block, column] * features[column]
            likelier, odds = int(logit > 0), np.exp(-min(abs(logit), SUREST_LOGIT))
            side = sides[label]
            if side < 0:
                if sides_from != point - lane:
                    sides_from = point - lane
                    store(drawn, LANES, uniforms(seed, sides_from, number, first_chain + chain, SIDE_STREAM))
                side = likelier ^ int(drawn[LANES + lane] < odds / (1 + odds))
            log_chances[block] += np.log((1.0 if side == likelier else odds) / (1 + odds))
            counts[2 * block + side, groups[point]] += 1
            for column in range(len(features)):
                statistics[2 * block + side, column] += features[column]
