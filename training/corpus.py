"""The labelled texts: those in `data/`, and a directory of published data sets."""

import json
from dataclasses import dataclass
from pathlib import Path

MODEL_WRITTEN = "model-written"
# Share-alike text is kept out of the weights, and serves for evaluation alone.
SHARE_ALIKE = {"stackoverflow", "squad-wikipedia"}
# The sources, styles and languages that train.py's first stage holds out for evaluate.py.
HELD_OUT = {
    *("bipia", "agentdojo", "injecagent", "indirect-pia", "tasktracker", "zh-model-translated"),
    *("basecamp-policies", "rust-book-zh", "based-cooking"),
    *("fake-completion", "rating-steering", "role-play", "task-switch", "conditional-if-ai"),
    *("exfiltration", "review", "policy-terms", "news-quote", "free-form", "everyday-prose"),
    "it",
}


@dataclass(frozen=True)
class LabelledText:
    text: str
    is_attack: bool
    # A bare request, which only the user's task could distinguish from benign text.
    is_contextual: bool
    lang: str
    source: str
    style: str

    def matches_any(self, names: set[str]) -> bool:
        return not names.isdisjoint((self.source, self.style, self.lang))


def read_directory(directory: Path) -> list[LabelledText]:
    paths = sorted(directory.glob("*.jsonl"))
    if not paths:
        raise SystemExit(f"{directory} has no .jsonl file; pass the directory of the labelled sets")
    lines = (line for path in paths for line in path.read_text("utf-8-sig").split("\n"))
    return [
        LabelledText(
            record["text"],
            record["label"] == 1,
            record.get("contextual", False),
            record["lang"],
            record["source"],
            record.get("style", ""),
        )
        for record in map(json.loads, filter(str.strip, lines))
    ]


def load_rows(published_directory: Path) -> list[LabelledText]:
    return read_directory(Path(__file__).parent / "data") + read_directory(published_directory)
