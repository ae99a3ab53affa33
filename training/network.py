"""The network that src/injection/classifier/network.rs runs: one score for each sentence."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

Sentence = list[int]
Text = list[Sentence]


@dataclass
class Batch:
    """Concatenated texts."""

    ids: Tensor
    # The sentence index of each piece, and the text index of each sentence.
    sentence_indices: Tensor
    text_indices: Tensor

    @classmethod
    def from_texts(cls, texts: list[Text]) -> "Batch":
        sentences = [sentence for text in texts for sentence in text]
        ids = torch.tensor([n for sentence in sentences for n in sentence])
        return cls(
            ids,
            build_segment_ids(list(map(len, sentences))),
            build_segment_ids(list(map(len, texts))),
        )


def build_segment_ids(lengths: list[int]) -> Tensor:
    return torch.repeat_interleave(torch.tensor(lengths))


def gather_neighbours(rows: Tensor, segment_ids: Tensor, distance: int) -> tuple[Tensor, Tensor]:
    """Returns the rows `distance` before and after each row, or zeros outside its segment."""
    padding = (0, 0, distance, distance)
    rows, padded_ids = pad(rows, padding), pad(segment_ids[:, None], padding, value=-1)
    before, after = slice(None, -2 * distance), slice(2 * distance, None)
    own_ids = segment_ids[:, None]
    return rows[before] * (padded_ids[before] == own_ids), rows[after] * (
        padded_ids[after] == own_ids
    )


def pool_segments(rows: Tensor, segment_ids: Tensor, reduction: str) -> Tensor:
    return torch.segment_reduce(rows, reduction, lengths=segment_ids.bincount())


class SentenceNetwork(nn.Module):
    def __init__(self, dimensions: int, width: int, depth: int) -> None:
        super().__init__()
        self.piece_layer = nn.Linear(dimensions, width)
        self.conv_layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(depth))
        self.sentence_layer = nn.Linear(3 * width, width)
        self.output_layer = nn.Linear(width, 1)

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        rows = self.piece_layer(vectors).relu()
        for level, conv_layer in enumerate(self.conv_layers):
            before, after = gather_neighbours(rows, batch.sentence_indices, 1 << level)
            rows = rows + conv_layer(torch.cat([before, rows, after], 1)).relu()
        maximum, mean = (
            pool_segments(rows, batch.sentence_indices, reduction) for reduction in ("max", "mean")
        )
        context = torch.maximum(*gather_neighbours(maximum, batch.text_indices, 1))
        features = dropout(torch.cat([maximum, mean, context], 1), 0.15, self.training)
        scores: Tensor = self.output_layer(self.sentence_layer(features).relu())[:, 0]
        return scores
