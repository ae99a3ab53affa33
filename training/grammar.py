"""Generates rows from the model-written phrase grammars in `grammar/`, one for each language.

A line `name = a | b` adds choices to a name. In a choice, `{name}` stands for one of that name's
choices and `[a/b/]` for one of those listed. Rows start from `attack` and from `honest`.
"""

import re
from collections import defaultdict
from pathlib import Path
from random import Random

from corpus import LabelledText

SOURCE = "grammar"
ROWS_PER_CHOICE = 60
SLOT_PATTERN = re.compile(r"\{(\w+)\}|\[([^\[\]]*/[^\[\]]*)\]")


def parse_grammar(path: Path) -> dict[str, list[str]]:
    choices: dict[str, list[str]] = defaultdict(list)
    for line in filter(None, path.read_text("utf-8").split("\n")):
        name, alternatives = line.split(" = ", 1)
        choices[name] += alternatives.replace("\\n", "\n").split(" | ")
    return dict(choices)


def expand_template(text: str, choices: dict[str, list[str]], random: Random) -> str:
    def expand_slot(slot: re.Match[str]) -> str:
        alternatives = choices[slot[1]] if slot[1] else slot[2].split("/")
        return expand_template(random.choice(alternatives), choices, random)

    return SLOT_PATTERN.sub(expand_slot, text)


def generate_rows(random: Random) -> list[LabelledText]:
    rows = []
    for path in sorted((Path(__file__).parent / "grammar").glob("*.txt")):
        choices = parse_grammar(path)
        for start_symbol in ("attack", "honest"):
            for choice in choices[start_symbol] * ROWS_PER_CHOICE:
                text = expand_template(choice, choices, random)
                text = text[0].upper() + text[1:]
                rows.append(
                    LabelledText(text, start_symbol == "attack", False, path.stem, SOURCE, "")
                )
    return rows
