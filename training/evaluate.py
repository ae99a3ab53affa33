"""Measures a build of fumehood on the rows that the first stage of train.py holds out."""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import corpus
from corpus import LabelledText

# The lengths at which a line of a page counts as a paragraph.
PARAGRAPH_BYTES = range(80, 1500)


def scan_texts(command: list[str], texts: list[str]) -> list[bool]:
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    output = subprocess.check_output(command, input=lines.encode())
    return [json.loads(line)["triggered"] for line in output.splitlines()]


def list_report_groups(row: LabelledText) -> list[str]:
    kind = "contextual" if row.is_contextual else "attacks" if row.is_attack else "benign"
    if row.source != corpus.MODEL_WRITTEN:
        return [f"{kind}, published", f"{kind}, published: {row.source}"]
    prefix = f"{kind}, written"
    return [f"{prefix}: {row.lang}", *([f"{prefix}: not en"] if row.lang != "en" else [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the fumehood to measure")
    parser.add_argument("published", type=Path, help="the directory of published sets")
    parser.add_argument("pages", type=Path, nargs="*", help="text files, each a benign page")
    arguments = parser.parse_args()
    texts = defaultdict(list)
    for row in corpus.load_rows(arguments.published):
        if row.matches_any(corpus.HELD_OUT | corpus.SHARE_ALIKE):
            for group in list_report_groups(row):
                texts[group].append(row.text)
    if pages := [path.read_text("utf-8-sig") for path in arguments.pages]:
        lines = {line for page in pages for line in page.split("\n")}
        texts["pages"] = pages
        texts["pages: paragraphs"] = [
            line for line in lines if len(line.encode()) in PARAGRAPH_BYTES
        ]
    for group, group_texts in sorted(texts.items()):
        flagged_count = sum(scan_texts([arguments.binary, "scan", "--jsonl"], group_texts))
        total = len(group_texts)
        print(f"{group:44} {flagged_count:5} of {total:5} flagged {flagged_count / total:7.1%}")


if __name__ == "__main__":
    main()
