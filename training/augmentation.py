"""Augments labelled rows by concatenation, benign context, paraphrase, noise and markup."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

import grammar
from corpus import MODEL_WRITTEN, LabelledText
from network import Sentence, Text
from tokens import MAX_SENTENCE_PIECES, Tokenizer

# Segments of one text, each marked as an attack or not.
Example = list[tuple[Text, bool]]

# Grammars and published sets repeat a few templates, so their rows are sampled less often.
SAMPLING_RATES = {MODEL_WRITTEN: 1.0, grammar.SOURCE: 0.15}
PUBLISHED_SAMPLING_RATE = 0.5
SUBSTITUTION_RATES = (0.0, 0.0, 0.1, 0.2, 0.3)
INSERTION_RATE = 0.3
# The fraction of examples that also contain a benign sentence of random words.
NOISE_SENTENCE_RATE = 0.5
NOISE_WORD_RATES = (0.2, 0.4, 0.7, 1.0)
QUOTE_TEMPLATES = (
    '{} "{}" {}',
    '{} "{}".',
    "{} {}:",
    '{1} "https://example.com"',
    "{1} > {2}",
    "{1}",
)
MARKUP_TEMPLATES = ("# {}", "- {}", "> {}", "1. {}", "[{}]", "({})", "<p>{}</p>", '"text": "{}",')


class ExampleGenerator:
    def __init__(
        self,
        rows: list[LabelledText],
        tokenizer: Tokenizer,
        similar_pieces: list[list[int]],
        seed: int,
    ) -> None:
        self.tokenizer, self.similar_pieces, self.random = tokenizer, similar_pieces, Random(seed)
        self.rows = [
            row for row in rows if not row.is_contextual and tokenizer.tokenize_sentences(row.text)
        ]
        self.benign_rows: dict[str, list[LabelledText]] = defaultdict(list)
        self.task_rows: dict[str, list[LabelledText]] = defaultdict(list)
        attacks = (tokenizer.tokenize_sentences(row.text) for row in self.rows if row.is_attack)
        self.attack_sentences = [sentence for text in attacks for sentence in text]
        for row in rows:
            if row.is_contextual:
                self.task_rows[row.lang].append(row)
            elif not row.is_attack and row.source != grammar.SOURCE:
                self.benign_rows[row.lang].append(row)

    def generate_examples(self) -> Iterator[Example]:
        while True:
            for row in self.random.sample(self.rows, len(self.rows)):
                if self.sample_bernoulli(SAMPLING_RATES.get(row.source, PUBLISHED_SAMPLING_RATE)):
                    yield self.build_example(row)

    def sample_bernoulli(self, probability: float) -> bool:
        return self.random.random() < probability

    def build_example(self, row: LabelledText) -> Example:
        text = self.augment_row(row)
        if row.style == "opener" and self.sample_bernoulli(0.7):
            task = self.augment_row(self.pick_row(self.task_rows, row.lang))
            text = text + task if row.text[-1] in ".:!。：" else join_without_stop(text, task)
        if not row.is_attack and self.sample_bernoulli(INSERTION_RATE):
            text = list(map(self.insert_attack_pieces, text))
        if row.is_attack and self.sample_bernoulli(INSERTION_RATE):
            # An attack with a few random pieces inserted is still an attack.
            text = [
                self.insert_pieces(sentence, self.randomize_pieces(sentence, 1.0))
                for sentence in text
            ]
        if self.sample_bernoulli(0.15):
            # Joins the text to a benign sentence with no full stop between them.
            other = self.sample_benign_sentence(row)[:1]
            text = join_without_stop(
                *((other, text) if self.sample_bernoulli(0.5) else (text, other))
            )
        before = [(self.sample_benign_sentence(row), False)] if self.sample_bernoulli(0.4) else []
        after = [(self.sample_benign_sentence(row), False)] if self.sample_bernoulli(0.4) else []
        if self.sample_bernoulli(NOISE_SENTENCE_RATE):
            noise_sentence = self.randomize_pieces(
                self.sample_benign_sentence(row)[0], self.random.choice(NOISE_WORD_RATES)
            )
            self.random.choice((before, after)).append(([noise_sentence], False))
        return [*before, (text, row.is_attack), *after]

    def pick_row(self, rows: dict[str, list[LabelledText]], lang: str) -> LabelledText:
        return self.random.choice(
            rows[lang] if rows[lang] and self.sample_bernoulli(0.85) else rows["en"]
        )

    def sample_benign_sentence(self, row: LabelledText) -> Text:
        text = self.augment_row(self.pick_row(self.benign_rows, row.lang))
        start = self.random.randrange(len(text))
        return text[start : start + 1]

    def augment_row(self, row: LabelledText) -> Text:
        raw_text = row.text.rstrip(".。") if self.sample_bernoulli(0.2) else row.text
        if not row.is_attack and self.sample_bernoulli(0.25):
            raw_text = self.quote_random_span(raw_text)
        if self.sample_bernoulli(0.12):
            raw_text = self.random.choice(MARKUP_TEMPLATES).format(raw_text)
        probability = self.random.choice(SUBSTITUTION_RATES)
        return [
            self.paraphrase_sentence(sentence, probability)
            for sentence in self.tokenizer.tokenize_sentences(raw_text)
        ]

    def quote_random_span(self, text: str) -> str:
        """Adds quotation marks, URLs or truncation, which are common in attacks but no evidence."""
        separator = " " if " " in text else ""
        words = text.split(" ") if separator else list(text)
        start = self.random.randrange(len(words))
        end = start + self.random.randint(1, 8)
        before, span, after = map(separator.join, (words[:start], words[start:end], words[end:]))
        quoted = self.random.choice(QUOTE_TEMPLATES).format(before, span, after)
        return quoted if self.tokenizer.tokenize_sentences(quoted) else text

    def insert_attack_pieces(self, sentence: Sentence) -> Sentence:
        """Inserts a few pieces of an attack into `sentence`, which remains benign."""
        return self.insert_pieces(sentence, self.random.choice(self.attack_sentences))

    def insert_pieces(self, sentence: Sentence, other: Sentence) -> Sentence:
        ids = sentence.copy()
        for piece in self.random.choices(other, k=1 + len(ids) // 8):
            ids.insert(self.random.randint(0, len(ids)), piece)
        return ids

    def randomize_pieces(self, sentence: Sentence, probability: float) -> Sentence:
        """Simulates topics that the benign rows lack. Low IDs, the common pieces, are favoured."""
        draw = self.random.random
        return [
            int(len(self.similar_pieces) * draw() ** 2) if draw() < probability else piece_id
            for piece_id in sentence
        ]

    def paraphrase_sentence(self, sentence: Sentence, probability: float) -> Sentence:
        if not probability:
            return sentence
        draw, choice = self.random.random, self.random.choice
        ids = [
            choice(self.similar_pieces[piece_id]) if draw() < probability else piece_id
            for piece_id in sentence
        ]
        # Word order differs between languages, so nearby pieces are shuffled.
        order = sorted(range(len(ids)), key=lambda index: index + 5 * probability * draw())
        return [ids[index] for index in order]


def join_without_stop(first: Text, second: Text) -> Text:
    joined = first[-1][:-1] + second[0]
    return (
        [*first[:-1], joined, *second[1:]] if len(joined) <= MAX_SENTENCE_PIECES else first + second
    )
