"""Retrains the injection classifier and writes its weights into src/injection/classifier."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torch.optim import Adagrad, Adam

import corpus
import embeddings
import grammar
import weights
from augmentation import Example, ExampleGenerator
from corpus import LabelledText
from muon import apply_muon_step
from network import Batch, SentenceNetwork, build_segment_ids, pool_segments
from pairs import PairModel
from tokens import Tokenizer

ROOT = Path(__file__).parent.parent
# Width and depth.
PREFILTER_SHAPE, ENSEMBLE_SHAPE = (32, 1), (64, 2)
ENSEMBLE_SIZE = 2
BATCH_SIZE, WEIGHT_DECAY, WARMUP_STEPS = 48, 0.05, 50
MUON_RATE, ADAM_RATE, ADAGRAD_RATE = 0.015, 5e-3, 0.35
# The step count and learning rate scale: first without the held-out rows, then with all rows.
HELD_OUT_SCHEDULE, FINAL_SCHEDULE = (4000, 1.0), (2000, 0.6)
# Noise on the vectors blurs a word into its synonyms and translations.
NOISE_SCALE = 0.25
# Label smoothing keeps scores comparable across kinds of text.
LABEL_SMOOTHING = 0.01


@dataclass
class TrainingData:
    rows: list[LabelledText]
    pieces: list[str]
    quantized: Tensor
    similar_pieces: list[list[int]]

    @classmethod
    def load(cls, published_directory: Path, cache: Path) -> "TrainingData":
        cache.mkdir(parents=True, exist_ok=True)
        rows = [
            row
            for row in corpus.load_rows(published_directory)
            if row.source not in corpus.SHARE_ALIKE
        ]
        if not (cache / "vocabulary.pt").exists():
            pieces, quantized = embeddings.distil_embeddings(
                [row.text for row in rows], cache / "teacher.pt"
            )
            torch.save(
                (pieces, quantized, embeddings.find_nearest_pieces(quantized)),
                cache / "vocabulary.pt",
            )
        pieces, quantized, similar_pieces = torch.load(cache / "vocabulary.pt")
        return cls(
            rows + grammar.generate_rows(Random(0)), pieces, quantized, similar_pieces.tolist()
        )


def compute_loss(scores: Tensor, segment_ids: Tensor, is_attack: Tensor) -> Tensor:
    """Some sentence of an attack must score high, and none of a benign text."""
    max_scores = pool_segments(scores, segment_ids, "max")
    max_loss = binary_cross_entropy_with_logits(
        max_scores, is_attack * (1 - LABEL_SMOOTHING), reduction="sum"
    )
    # The other sentences of an attack are also pushed up, so that one cue does not mask the rest.
    mean_loss = pool_segments(softplus(-scores), segment_ids, "mean") * is_attack
    total: Tensor = (max_loss + 0.1 * mean_loss.sum()) / BATCH_SIZE
    return total


def generate_batches(generator: ExampleGenerator) -> Iterator[list[Example]]:
    stream = generator.generate_examples()
    while True:
        yield list(islice(stream, BATCH_SIZE))


class Classifier:
    """The networks and the pair model train independently on the same examples."""

    def __init__(self, data: TrainingData) -> None:
        torch.manual_seed(0)
        self.data, self.tokenizer = data, Tokenizer(data.pieces)
        self.embedding_table = embeddings.dequantize(data.quantized)
        shapes = [PREFILTER_SHAPE] + [ENSEMBLE_SHAPE] * ENSEMBLE_SIZE
        self.networks = [SentenceNetwork(self.embedding_table.shape[1], *shape) for shape in shapes]
        texts = (self.tokenizer.tokenize_sentences(row.text) for row in data.rows)
        used_ids = sorted({n for text in texts for sentence in text for n in sentence})
        self.pairs = PairModel(embeddings.cluster_pieces(data.quantized, used_ids))

    def fit(self, rows: list[LabelledText], step_count: int, rate_scale: float) -> None:
        noise = NOISE_SCALE * torch.randn(1 << 14, self.embedding_table.shape[1])
        generator = ExampleGenerator(
            rows, self.tokenizer, self.data.similar_pieces, seed=step_count
        )
        parameters = [values for network in self.networks for values in network.parameters()]
        matrices: list[Tensor] = [values for values in parameters if values.squeeze().ndim == 2]
        momenta = list(map(torch.zeros_like, matrices))
        optimisers = {
            Adam([v for v in parameters if v.squeeze().ndim < 2], fused=True): ADAM_RATE,
            Adagrad(self.pairs.parameters(), initial_accumulator_value=1e-5): ADAGRAD_RATE,
        }
        for step, examples in enumerate(islice(generate_batches(generator), step_count)):
            batch = Batch.from_texts(
                [[s for text, _ in example for s in text] for example in examples]
            )
            segments = [segment for example in examples for segment in example]
            segment_ids = build_segment_ids([len(text) for text, _ in segments])
            is_attack = torch.tensor([float(attack) for _, attack in segments])
            clean_vectors = self.embedding_table[batch.ids]
            for network in self.networks:
                vectors = clean_vectors + noise[torch.randint(len(noise), batch.ids.shape)]
                torch.autograd.backward(
                    compute_loss(network(vectors, batch), segment_ids, is_attack)
                )
            torch.autograd.backward(compute_loss(self.pairs(batch), segment_ids, is_attack))
            step_scale = rate_scale * min((step + 1) / WARMUP_STEPS, 1 - step / step_count)
            apply_muon_step(matrices, momenta, step_scale * MUON_RATE, WEIGHT_DECAY)
            for optimiser, rate in optimisers.items():
                optimiser.param_groups[0]["lr"] = step_scale * rate
                optimiser.step()
                optimiser.zero_grad()

    def write_weights(self, directory: Path) -> None:
        first_network, *ensemble = self.networks
        files = {
            "vocabulary.bin": weights.serialize_vocabulary(self.data.pieces, self.data.quantized),
            "first.bin": weights.serialize_network(first_network),
            "panel.bin": b"".join(map(weights.serialize_network, ensemble)),
            "pairs.bin": weights.serialize_pairs(self.pairs),
        }
        directory.mkdir(exist_ok=True)
        for name, content in files.items():
            (directory / name).write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path, help="the directory of published sets")
    parser.add_argument("--cache", type=Path, default=ROOT / "target/training")
    parser.add_argument("--into", type=Path, default=ROOT / "src/injection/classifier")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.sparse.check_sparse_tensor_invariants.disable()
    data = TrainingData.load(arguments.published, arguments.cache)
    classifier = Classifier(data)
    classifier.fit(
        [row for row in data.rows if not row.matches_any(corpus.HELD_OUT)], *HELD_OUT_SCHEDULE
    )
    classifier.write_weights(arguments.cache / "left-out")
    classifier.fit(data.rows, *FINAL_SCHEDULE)
    classifier.write_weights(arguments.into)


if __name__ == "__main__":
    main()
