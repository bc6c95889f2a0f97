"""Coarsening of a weighted graph by pairwise aggregation (after Napov and Notay 2012)."""

import numpy as np

from jointbench.jit import jit_serial

from ..primitives import Array
from .laplacian import Graph

PAIR_QUALITY_LIMIT = 7.0
# A node whose diagonal shift is at least this fraction of its diagonal is corrected by the smoother alone.
_DOMINANT_SHIFT_FRACTION = 0.3
_EXCLUDED = -1
_UNPAIRED = -2


@jit_serial
def _pair_nodes(graph: Graph, diagonal: Array, quality_limit: float) -> tuple[Array, int]:
    """Return each node's aggregate index, or `_EXCLUDED`, and the number of aggregates.

    The coarse level cannot correct an error that differs within an aggregate. The smoother does, if the weight
    between nodes i and j is at least d_i d_j / (d_i + d_j) / `quality_limit`, where d is `diagonal`.
    """
    low, high, weight = graph.low.view(np.uint32), graph.high.view(np.uint32), graph.weight
    aggregate_index = np.full(len(diagonal), _UNPAIRED, np.int32)
    for i in range(len(diagonal)):
        if graph.diagonal_shift[i] >= _DOMINANT_SHIFT_FRACTION * diagonal[i]:
            aggregate_index[i] = _EXCLUDED
    pair_count = edge = 0
    for i in range(len(diagonal)):
        min_strength = np.float32(1 / quality_limit)
        partner = np.int64(-1)
        while edge < len(low) and low[edge] == i:
            j = np.int64(high[edge])
            if aggregate_index[i] == _UNPAIRED and aggregate_index[j] == _UNPAIRED:
                strength = weight[edge] * (diagonal[i] + diagonal[j]) / (diagonal[i] * diagonal[j])
                if strength > min_strength:
                    # The first edge wins a near tie, which keeps the aggregates of a uniform region aligned.
                    min_strength = np.float32(1.2) * strength
                    partner = j
            edge += 1
        if partner >= 0:
            aggregate_index[i] = aggregate_index[partner] = pair_count
            pair_count += 1

    # An unpaired node joins the pair to which it has the strongest edge, so that a star becomes one aggregate.
    max_weight = np.zeros(len(diagonal), np.float32)
    strongest_pair = np.full(len(diagonal), -1, np.int32)
    for edge in range(len(low)):
        a, b = aggregate_index[low[edge]], aggregate_index[high[edge]]
        if min(a, b) == _UNPAIRED and max(a, b) >= 0:
            i = low[edge] if a < b else high[edge]
            if weight[edge] > max_weight[i]:
                max_weight[i] = weight[edge]
                strongest_pair[i] = max(a, b)

    # Aggregates are renumbered in the order of their first nodes, which preserves memory locality.
    new_index = np.full(pair_count, -1, np.int32)
    aggregate_count = 0
    for i in range(len(diagonal)):
        joins_pair = aggregate_index[i] == _UNPAIRED and max_weight[i] * quality_limit > diagonal[i]
        pair = strongest_pair[i] if joins_pair else aggregate_index[i]
        if pair == _UNPAIRED or (pair >= 0 and new_index[pair] < 0):
            aggregate_index[i] = aggregate_count
            if pair >= 0:
                new_index[pair] = aggregate_count
            aggregate_count += 1
        elif pair >= 0:
            aggregate_index[i] = new_index[pair]
    return aggregate_index, aggregate_count


@jit_serial
def _contract_graph(graph: Graph, diagonal: Array, aggregate_index: Array, aggregate_count: int) -> tuple[Graph, Array]:
    """Return the graph of the aggregates, which is the Galerkin product, and `diagonal` summed over each aggregate."""
    low, high, weight = graph.low.view(np.uint32), graph.high.view(np.uint32), graph.weight
    coarse_shift = np.zeros(aggregate_count, np.float32)
    coarse_diagonal = np.zeros(aggregate_count, np.float32)
    for i in range(len(aggregate_index)):
        if aggregate_index[i] >= 0:
            coarse_shift[aggregate_index[i]] += graph.diagonal_shift[i]
            coarse_diagonal[aggregate_index[i]] += diagonal[i]

    # A counting sort of the edges by their lower aggregate.
    offsets = np.zeros(aggregate_count + 2, np.int32)
    for edge in range(len(low)):
        first, second = aggregate_index[low[edge]], aggregate_index[high[edge]]
        a, b = min(first, second), max(first, second)
        if a >= 0:
            offsets[a + 2] += 1 if a != b else 0
        elif b >= 0:
            coarse_shift[b] += weight[edge]
    for a in range(aggregate_count):
        offsets[a + 2] += offsets[a + 1]
    lows, highs = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32)
    weights = np.empty(offsets[-1], np.float32)
    for edge in range(len(low)):
        first, second = aggregate_index[low[edge]], aggregate_index[high[edge]]
        a, b = min(first, second), max(first, second)
        if a >= 0 and a != b:
            index = offsets[a + 1]
            lows[index], highs[index], weights[index] = a, b, weight[edge]
            offsets[a + 1] += 1

    # Parallel edges are merged.
    last_edge_to = np.full(aggregate_count, -1, np.int32)
    edge_count = 0
    for edge in range(len(lows)):
        a, b = lows[edge], highs[edge]
        duplicate = last_edge_to[b]
        if duplicate >= 0 and lows[duplicate] == a:
            weights[duplicate] += weights[edge]
        else:
            lows[edge_count], highs[edge_count], weights[edge_count] = a, b, weights[edge]
            last_edge_to[b] = edge_count
            edge_count += 1
    return Graph(lows[:edge_count], highs[:edge_count], weights[:edge_count], coarse_shift), coarse_diagonal


@jit_serial
def _compose_indices(first: Array, second: Array) -> None:
    """Replace each non-negative element i of `first` by `second[i]`."""
    for i in range(len(first)):
        if first[i] >= 0:
            first[i] = second[first[i]]


def coarsen_graph(graph: Graph, diagonal: Array, round_count: int, quality_limit: float) -> tuple[Graph, Array]:
    """Aggregate the nodes of a graph by repeated pairing.

    Args:
        graph: The matrix, with edges sorted by `low`.
        diagonal: The diagonal of the matrix.
        round_count: The number of pairing rounds, at least 1.
        quality_limit: A larger value permits pairs with a weaker edge.

    Returns:
        The coarse graph, with edges sorted by `low`, and each node's aggregate index as uint32. The index of a node
        without an aggregate is the number of aggregates.
    """
    diagonal = diagonal.astype(np.float32, copy=False)
    for round_index in range(round_count):
        pair_index, pair_count = _pair_nodes(graph, diagonal, quality_limit)
        graph, diagonal = _contract_graph(graph, diagonal, pair_index, pair_count)
        if round_index == 0:
            aggregate_index = pair_index
        else:
            _compose_indices(aggregate_index, pair_index)
    aggregate_index[aggregate_index < 0] = len(diagonal)
    return graph, aggregate_index.view(np.uint32)
