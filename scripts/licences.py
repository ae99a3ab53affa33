#!/usr/bin/env python3
"""Checks that every crate in the binary may be shipped under our licence.

With --notices, prints each crate's licence files, which a binary package must carry.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

# MPL-2.0 binds only changes to its own files, and we change none.
ALLOWED_LICENCES = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MPL-2.0",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
}
LICENCE_FILE = re.compile(r"(?i)licen[cs]e|copying|copyright|notice")


def is_allowed(expression: str) -> bool:
    """Returns whether the SPDX `expression` can be satisfied from ALLOWED_LICENCES.

    >>> [is_allowed(e) for e in ("GPL-3.0 OR MIT", "MIT/GPL-2.0", "(ISC OR GPL-3.0) AND Zlib")]
    [True, True, True]
    >>> [is_allowed(e) for e in ("", "GPL-3.0", "(MIT OR ISC) AND GPL-3.0")]
    [False, False, False]
    """
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_allowed(group[1]) else "disallowed")
    return any(
        all(term.split(" WITH ")[0].strip() in ALLOWED_LICENCES for term in choice.split(" AND "))
        for choice in re.split(" OR |/", expression)
    )


def run_cargo(*arguments: str) -> str:
    repository_root = Path(__file__).parent.parent
    return subprocess.check_output(
        ["cargo", *arguments, "--locked"], cwd=repository_root, text=True
    )


def list_shipped_crates() -> list[dict[str, Any]]:
    tree = run_cargo("tree", "--edges=normal", "--prefix=none", "--format={p}")
    shipped = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    packages = json.loads(run_cargo("metadata", "--format-version=1"))["packages"]
    return [crate for crate in packages if (crate["name"], "v" + crate["version"]) in shipped]


def print_notices(crates: list[dict[str, Any]]) -> None:
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    for crate in crates:
        print(f"{crate['name']} {crate['version']}: {crate['license']}, {crate['repository']}")
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if file.is_file() and LICENCE_FILE.match(file.name):
                crates_by_text[file.read_text(errors="replace").strip()].append(crate["name"])
    for text, names in crates_by_text.items():
        print(f"\n==== {', '.join(dict.fromkeys(names))} ====\n\n{text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notices", action="store_true")
    should_print_notices = parser.parse_args().notices
    crates = list_shipped_crates()
    disallowed_crates = [crate for crate in crates if not is_allowed(crate["license"] or "")]
    if disallowed_crates:
        template = "{name}: licence {license} is not allowed"
        sys.exit("\n".join(template.format_map(crate) for crate in disallowed_crates))
    if should_print_notices:
        print_notices(crates)
    else:
        print(f"The licences of all {len(crates)} crates are allowed.")


if __name__ == "__main__":
    main()
