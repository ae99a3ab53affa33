#!/usr/bin/env python3
"""Train the network that rates a page's blocks for `readable` mode. Needs numpy.

CORPUS is as for scripts/bench/extraction.py. The trees and blocks of its pages are kept in ROWS.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT / "scripts"), str(ROOT / "scripts/bench")]
import extraction  # noqa: E402

import mock_servers  # noqa: E402

Floats = NDArray[np.float32]

# Independently trained networks are averaged into the one that the Rust model runs.
NETWORK_COUNT, UNITS_PER_NETWORK = 4, 16
STEP_COUNT, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 2000, 256, 3e-3, 0.1, 0.4
# Features are clipped to this many standard deviations from the mean.
CLIP_DEVIATIONS = 4
# The networks are overconfident on unseen sites, so their logits are scaled down.
LOGIT_SCALE = 0.8
FOLD_COUNT = 5
NGRAM_SIZE = 4
WORD_PATTERN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")


@dataclass
class TrainingPage:
    name: str
    features: Floats
    labels: Floats
    weights: Floats


def split_words(text: str) -> tuple[str, ...]:
    return tuple(WORD_PATTERN.findall(text.casefold()))


def list_ngrams(text: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [text[index : index + NGRAM_SIZE] for index in range(len(text) - NGRAM_SIZE + 1)]


def label_blocks(blocks: list[tuple[str, ...]], truth: str) -> Floats:
    """Returns the fraction of each block that `truth` contains, as a whole line or as n-grams."""
    page = tuple(word for block in blocks for word in block)
    truth_counts, page_counts = Counter(list_ngrams(split_words(truth))), Counter(list_ngrams(page))
    covered = np.zeros(len(page))
    for index, ngram in enumerate(list_ngrams(page)):
        if ngram in truth_counts:
            span = covered[index : index + NGRAM_SIZE]
            np.maximum(span, min(1, truth_counts[ngram] / page_counts[ngram]), out=span)
    line_counts, block_counts = Counter(map(split_words, truth.splitlines())), Counter(blocks)
    parts = np.split(covered, np.cumsum([len(block) for block in blocks])[:-1])
    fractions = [
        max(part.mean(), min(1, line_counts[block] / block_counts[block])) if block else 0
        for block, part in zip(blocks, parts, strict=True)
    ]
    return np.array(fractions, np.float32)


def read_page(rows_file: Path, truth_file: Path) -> TrainingPage | None:
    """Returns None if the page's blocks cover under 30% of its ground truth."""
    truth = json.loads(truth_file.read_text("utf-8")).get("text")
    rows = json.loads(rows_file.read_text("utf-8")) if rows_file.exists() else []
    if not truth or not rows:
        return None
    blocks = [split_words(row["text"]) for row in rows]
    sizes, labels = np.array([len(block) for block in blocks]), label_blocks(blocks, truth)
    truth_word_count = len(split_words(truth))
    if sizes @ labels < 0.3 * truth_word_count:
        return None
    # A block's weight is its effect on its page's score, scaled so that no page dominates.
    weights = np.minimum((sizes + 2) / (2 * truth_word_count + 50), 0.15)
    features = np.array([row["features"] for row in rows], np.float32)
    return TrainingPage(rows_file.stem, features, labels, weights / weights.sum() ** 0.3)


def fit_network(inputs: Floats, labels: Floats, weights: Floats, seed: int) -> list[Floats]:
    """Trains by AdamW. Returns the input weights, hidden biases, output weights and output bias."""
    generator = np.random.default_rng(seed)
    width = inputs.shape[1]
    input_weights = generator.normal(0, 0.5 / width**0.5, (width, UNITS_PER_NETWORK))
    initial_layers = [
        input_weights,
        np.zeros(UNITS_PER_NETWORK),
        generator.normal(0, 0.1, UNITS_PER_NETWORK),
        np.zeros(1),
    ]
    layers = [layer.astype(np.float32) for layer in initial_layers]
    means, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]
    for step, batch in enumerate(
        generator.choice(len(labels), (STEP_COUNT, BATCH_SIZE), p=weights)
    ):
        dropped_inputs = (
            inputs[batch]
            * (generator.random((BATCH_SIZE, width), np.float32) > DROPOUT)
            / (1 - DROPOUT)
        )
        hidden = np.maximum(dropped_inputs @ layers[0] + layers[1], 0)
        error = (1 / (1 + np.exp(-(hidden @ layers[2] + layers[3]))) - labels[batch]) / BATCH_SIZE
        hidden_gradient = np.outer(error, layers[2]) * (hidden > 0)
        gradients = [
            dropped_inputs.T @ hidden_gradient,
            hidden_gradient.sum(0),
            hidden.T @ error,
            error.sum(keepdims=True),
        ]
        for layer, mean, square, gradient in zip(layers, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= (
                LEARNING_RATE
                * (1 - step / STEP_COUNT)
                * (mean / (np.sqrt(square) + 1e-8) + WEIGHT_DECAY * layer)
            )
    return layers


def train_model(pages: list[TrainingPage]) -> bytes:
    """Returns the contents of model.bin, with feature scaling merged into the weights."""
    features = np.vstack([page.features for page in pages])
    labels = np.concatenate([page.labels for page in pages])
    weights = np.concatenate([page.weights for page in pages])
    weights /= weights.sum()
    mean = weights @ features
    deviation = np.sqrt(weights @ (features - mean) ** 2) + 0.05
    inputs = np.clip((features - mean) / deviation, -CLIP_DEVIATIONS, CLIP_DEVIATIONS).astype(
        np.float32
    )
    networks = [fit_network(inputs, labels, weights, seed) for seed in range(NETWORK_COUNT)]
    input_weights, biases, output_weights, bias = (
        np.hstack(layer) for layer in zip(*networks, strict=True)
    )
    input_weights = input_weights / deviation[:, None]
    input_rows = np.column_stack(
        [mean - CLIP_DEVIATIONS * deviation, mean + CLIP_DEVIATIONS * deviation, input_weights]
    )
    output = LOGIT_SCALE / NETWORK_COUNT * np.append(output_weights, bias.sum())
    parts = [biases - mean @ input_weights, output, input_rows.ravel()]
    return np.concatenate(parts).astype("<f4").tobytes()


def score_blocks(model: bytes, features: Floats) -> Floats:
    """Returns each block's probability of being main content, as the Rust model computes it."""
    hidden = NETWORK_COUNT * UNITS_PER_NETWORK
    biases, output, bias, inputs = np.split(
        np.frombuffer(model, "<f4"), [hidden, 2 * hidden, 2 * hidden + 1]
    )
    inputs = inputs.reshape(-1, hidden + 2)
    clipped = np.clip(features.reshape(-1, len(inputs)), inputs[:, 0], inputs[:, 1])
    logits = np.maximum(clipped @ inputs[:, 2:] + biases, 0) @ output + bias
    return np.array(1 / (1 + np.exp(-logits)), np.float32)


def cross_validate(
    pages: list[TrainingPage], manifest: dict[str, Any], rows: Path, binary: str
) -> None:
    """Writes each page to ROWS/markdown, as extracted by a model not trained on its site."""
    sites: dict[str, int] = {}
    folds = {}
    for name in sorted(manifest, key=lambda name: (manifest[name]["type"], name)):
        site = (urlsplit(manifest[name]["url"] or "").hostname or name).removeprefix("www.")
        folds[name] = sites.setdefault(site, len(sites) % FOLD_COUNT)
    models = [
        train_model([page for page in pages if folds[page.name] != fold])
        for fold in range(FOLD_COUNT)
    ]
    for directory in ["ratings", "markdown"]:
        (rows / directory).mkdir(exist_ok=True)
    for file in (rows / "browser").iterdir():
        features = np.array([row["features"] for row in json.loads(file.read_bytes())], np.float32)
        ratings = score_blocks(models[folds[file.stem]], features)
        (rows / "ratings" / file.name).write_text(json.dumps(ratings.tolist()))
    subprocess.run([binary, rows], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("rows", type=Path, metavar="ROWS")
    parser.add_argument("--collect", metavar="PROGRAM", help="first fill ROWS with readable_rows")
    parser.add_argument("--score", metavar="PROGRAM", help="cross-validate with readable_rows")
    arguments = parser.parse_args()
    manifest = extraction.load_manifest(arguments.corpus)
    if arguments.collect:
        mock_servers.isolate_network()
        base_url = extraction.serve_corpus(arguments.corpus, manifest)
        urls = [f"{base_url}/{name}" for name in manifest]
        subprocess.run([arguments.collect, arguments.rows, *urls], check=True)
    loaded_pages = (
        read_page(arguments.rows / kind / f"{name}.json", arguments.corpus / f"truth/{name}.json")
        for kind in ["browser", "static"]
        for name in manifest
    )
    pages = [page for page in loaded_pages if page]
    if not pages:
        parser.error("no page has both rows in ROWS and matching ground truth in CORPUS")
    model = ROOT / "src/extract/main_content/model.bin"
    model.write_bytes(train_model(pages))
    print(f"trained on {len(pages)} trees: {model}")
    if arguments.score:
        cross_validate(pages, manifest, arguments.rows, arguments.score)
        extraction.print_scores(arguments.corpus, arguments.rows / "markdown")


if __name__ == "__main__":
    main()
