"""Distil a multilingual sentence encoder into one small vector for each word or word piece."""

import json
import unicodedata
from collections import Counter
from itertools import groupby
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModel

from tokens import MAX_PIECE_CHARS, normalize_words

TEACHER_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BOS_ID, EOS_ID = 0, 2
PIECE_COUNT, COMMON_PIECE_COUNT = 112_000, 72_000
# The encoder's output aligns languages, and its input keeps grammar.
OUTPUT_DIMENSIONS, INPUT_DIMENSIONS = 96, 32
# Vectors have unit variance and are stored in four bits, as multiples of this step.
QUANTIZATION_STEP = 0.34
NEIGHBOUR_COUNT = 12
CLUSTER_COUNT, KMEANS_ITERATIONS = 2048, 6
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
SPACED_SCRIPTS = (
    "LATIN",
    "CYRILLIC",
    "GREEK",
    "ARABIC",
    "HEBREW",
    "DEVANAGARI",
    "BENGALI",
    "HANGUL",
)


def uses_scripts(scripts: tuple[str, ...], piece: str) -> bool:
    return all(unicodedata.name(c, "").startswith(scripts) for c in piece if c.isalpha())


def list_frequent_words(texts: list[str]) -> list[str]:
    """Returns the words that occur twice or more in `texts`, most frequent first."""
    counts = Counter(
        " " + "".join(letters)
        for text in texts
        for word in normalize_words(text)
        for is_word, letters in groupby(word, lambda c: unicodedata.category(c)[0] in "LM")
        if is_word
    )
    return [
        word
        for word, count in counts.most_common()
        if count > 1 and uses_scripts(SPACED_SCRIPTS, word)
    ]


def build_vocabulary(texts: list[str]) -> dict[str, list[int]]:
    """Maps lower-case pieces to the teacher's token IDs. A space starts a word."""
    path = hf_hub_download(TEACHER_MODEL, "tokenizer.json")
    table = json.loads(Path(path).read_text("utf-8"))["model"]["vocab"]
    ids = {piece.replace("▁", " "): n for n, (piece, _) in enumerate(table[4:-1], 4)}
    teacher_ids: dict[str, list[int]] = {}
    for piece, n in ids.items():
        if (
            piece != " "
            and uses_scripts(SPACED_SCRIPTS + UNSPACED_SCRIPTS, piece)
            and not set(piece) & set("123456789")
        ):
            teacher_ids.setdefault(piece.lower(), [ids.get(piece.lower(), n)])
    # A single character or a word of ideographs cannot be split into shorter pieces.
    required = [
        p
        for p in teacher_ids
        if len(p) == 1 or (p[-1].isalpha() and uses_scripts(UNSPACED_SCRIPTS[:1], p))
    ]
    ranked = [
        *list_frequent_words(texts),
        *list(teacher_ids)[:COMMON_PIECE_COUNT],
        *required,
        *teacher_ids,
    ]
    candidates = [piece for piece in dict.fromkeys(ranked) if len(piece) <= MAX_PIECE_CHARS]
    selected = candidates[:PIECE_COUNT]
    tokenize = Tokenizer.from_file(path).encode
    return {
        p: teacher_ids.get(p) or tokenize(p.strip(), add_special_tokens=False).ids for p in selected
    }


def project_pca(vectors: Tensor, component_count: int) -> Tensor:
    centred = torch.nn.functional.normalize(vectors - vectors.mean(0))
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    whitened: Tensor = centred @ axes[:, -component_count:] / variances[-component_count:].sqrt()
    return whitened


@torch.no_grad()
def encode_pieces(selected: dict[str, list[int]]) -> dict[str, Tensor]:
    """Returns the teacher's mean output and mean input embedding for each piece in isolation."""
    teacher = AutoModel.from_pretrained(TEACHER_MODEL).eval()
    teacher = torch.ao.quantization.quantize_dynamic(teacher, {torch.nn.Linear})
    encoded: dict[str, Tensor] = {}
    for length in {len(ids) for ids in selected.values()}:
        pieces = [piece for piece, ids in selected.items() if len(ids) == length]
        batches = torch.tensor([[BOS_ID, *selected[piece], EOS_ID] for piece in pieces]).split(256)
        outputs = torch.cat([teacher(batch).last_hidden_state.mean(1) for batch in batches])
        inputs = teacher.embeddings.word_embeddings(torch.cat(batches)[:, 1:-1]).mean(1)
        encoded.update(zip(pieces, torch.stack([outputs, inputs], 1).half(), strict=True))
    return encoded


def distil_embeddings(texts: list[str], cache: Path) -> tuple[list[str], Tensor]:
    """Returns the pieces, and their vectors quantized to integers from 0 to 15."""
    selected = build_vocabulary(texts)
    encodings = dict(zip(*torch.load(cache), strict=True)) if cache.exists() else {}
    if missing := {piece: ids for piece, ids in selected.items() if piece not in encodings}:
        encodings |= encode_pieces(missing)
        torch.save((list(encodings), torch.stack(list(encodings.values()))), cache)
    outputs, inputs = torch.stack([encodings[piece] for piece in selected]).float().unbind(1)
    reduced = torch.cat(
        [project_pca(outputs, OUTPUT_DIMENSIONS), project_pca(inputs, INPUT_DIMENSIONS)], 1
    )
    return list(selected), (reduced / QUANTIZATION_STEP + 7.5).round().clamp(0, 15).to(torch.uint8)


def dequantize(quantized: Tensor) -> Tensor:
    return (quantized.float() - 7.5) * QUANTIZATION_STEP


def find_nearest_pieces(quantized: Tensor) -> Tensor:
    """Returns each piece's nearest neighbours, which are its synonyms and translations."""
    unit_vectors = torch.nn.functional.normalize(dequantize(quantized))
    return torch.cat(
        [
            (chunk @ unit_vectors.T).topk(NEIGHBOUR_COUNT).indices
            for chunk in unit_vectors.split(256)
        ]
    )


def cluster_pieces(quantized: Tensor, used_ids: list[int]) -> Tensor:
    """Returns each piece's semantic cluster, by k-means over the pieces in `used_ids`."""
    unit_vectors = torch.nn.functional.normalize(dequantize(quantized)[:, :OUTPUT_DIMENSIONS])
    members = unit_vectors[used_ids]
    centroids = members[torch.randperm(len(members))[:CLUSTER_COUNT]]

    def assign_clusters(points: Tensor) -> Tensor:
        return torch.cat([(chunk @ centroids.T).argmax(1) for chunk in points.split(4096)])

    for _ in range(KMEANS_ITERATIONS):
        sums = torch.zeros_like(centroids).index_add(0, assign_clusters(members), members)
        centroids = torch.nn.functional.normalize(sums)
    return assign_clusters(unit_vectors)
