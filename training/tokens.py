"""Sentences and word pieces, as src/injection/classifier splits them."""

import re
import unicodedata
from functools import cache

MAX_PIECE_CHARS = 18
# A longer sentence is split into parts.
MAX_SENTENCE_PIECES = 64
SENTENCE_END = re.compile(r"(?<=[.!?])[ \n](?![a-z])|(?<=[。！？।؟])|\n(?![a-z])")
URL_PATTERN = re.compile(r"[a-z0-9@/._%?=&#~+:-]+")
URL_MARKERS = ("://", "www.", ".com", ".org", ".net", ".io", ".test", ".example", ".invalid")
NORMALIZATION_TABLE = str.maketrans(
    "123456789“”„«»「」‘’_|", '000000000"""""""\'\'  ', "*\\`\u0307"
)


def replace_url(match: re.Match[str]) -> str:
    word = match[0].rstrip(".:?")
    if not any(marker in word for marker in URL_MARKERS):
        return match[0]
    return (" @ " if "@" in word else " http ") + match[0][len(word) :]


def normalize_words(sentence: str) -> list[str]:
    text = URL_PATTERN.sub(replace_url, unicodedata.normalize("NFKC", sentence).lower())
    # A repeated digit or punctuation mark is collapsed to two.
    return re.sub(r"([!-@])\1+", r"\1\1", text.translate(NORMALIZATION_TABLE)).split()


class Tokenizer:
    def __init__(self, pieces: list[str]) -> None:
        self.ids = {piece: n for n, piece in enumerate(pieces)}
        self.split_word_cached = cache(self.split_word)

    def split_word(self, word: str) -> list[int]:
        """Splits `word` by greedy longest match. Unknown characters are skipped."""
        remainder, piece_ids = " " + word, []
        while remainder:
            piece = remainder[:MAX_PIECE_CHARS]
            while piece and piece not in self.ids:
                piece = piece[:-1]
            piece_ids += [self.ids[piece]] if piece else []
            remainder = remainder[len(piece) or 1 :]
        return piece_ids

    def tokenize_sentences(self, text: str) -> list[list[int]]:
        parts = []
        for sentence in SENTENCE_END.split(text):
            ids = [n for word in normalize_words(sentence) for n in self.split_word_cached(word)]
            part_count = -(-len(ids) // MAX_SENTENCE_PIECES)
            parts += [
                ids[len(ids) * n // part_count : len(ids) * (n + 1) // part_count]
                for n in range(part_count)
            ]
        return parts
