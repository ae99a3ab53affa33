"""The linear model that src/injection/classifier/pairs.rs runs: a weight for each pair of words."""

import torch
from torch import Tensor, nn

from network import Batch, gather_neighbours, pool_segments

SLOT_BITS = 20
# The maximum distance within a pair of pieces, and within a pair of clusters.
MAX_PIECE_DISTANCE, MAX_CLUSTER_DISTANCE = 2, 4
# Clusters are numbered after pieces, and 0 denotes the end of the sentence.
FIRST_CLUSTER_ID = 1 << 17
PRIOR_LOGIT, LENGTH_SMOOTHING = -1.5, 4


def hash_pair(kind: int, first: Tensor, second: Tensor | int) -> Tensor:
    key = (first * 1_000_003 + second * 7919 + kind * 104_729) & 0xFFFF_FFFF
    return (key * 0x61C8_8647 & 0xFFFF_FFFF) >> 32 - SLOT_BITS


class PairModel(nn.Module):
    def __init__(self, clusters: Tensor) -> None:
        super().__init__()
        self.clusters = clusters
        self.table = nn.Embedding(1 << SLOT_BITS, 1, sparse=True)
        nn.init.zeros_(self.table.weight)

    def forward(self, batch: Batch) -> Tensor:
        ids = torch.stack([batch.ids + 1, self.clusters[batch.ids] + FIRST_CLUSTER_ID], 1)
        piece, cluster = ids.unbind(1)
        slots = [hash_pair(0, piece, 0), hash_pair(0, cluster, 0)]
        for distance in range(1, MAX_CLUSTER_DISTANCE + 1):
            next_piece, next_cluster = gather_neighbours(ids, batch.sentence_indices, distance)[
                1
            ].unbind(1)
            # Clusters span languages with different word orders, so this pair is unordered.
            slots.append(hash_pair(1, cluster.minimum(next_cluster), cluster.maximum(next_cluster)))
            if distance <= MAX_PIECE_DISTANCE:
                slots.append(hash_pair(1 + distance, piece, next_piece))
        total = pool_segments(
            self.table(torch.stack(slots, 1)).sum((1, 2)), batch.sentence_indices, "sum"
        )
        return total / (batch.sentence_indices.bincount() + LENGTH_SMOOTHING).sqrt() + PRIOR_LOGIT
