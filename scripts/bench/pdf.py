#!/usr/bin/env -S python3 -B
"""Scores fumehood's reading of a corpus of PDFs, and times it against pdftotext.

A corpus has `manifest.json` (a list of {id, type, file}) and `truth/<id>.json`. The scorer is the
corpus's own: it is run as `SCORER CORPUS OUTPUTS --json`.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
import mock_servers

ENVIRONMENT = {"HOME": "/nonexistent", "PATH": os.environ["PATH"]}


def fetch_text(fetch_command: list[str], file: Path) -> str:
    """Returns the text between the envelope's delimiters for `file`."""
    process = subprocess.run([*fetch_command, "--json", file], env=ENVIRONMENT, capture_output=True)
    result = json.loads(process.stdout)
    if "error" in result:
        print(f"{file.name}: {result['error']['message']}", file=sys.stderr)
        return ""
    envelope = result["body"]["content"].split("<<<UNTRUSTED_WEB_CONTENT")[1]
    return "\n".join(envelope.strip().split("\n")[1:-1])


def time_command(command: list[str]) -> tuple[float, float]:
    """Returns the wall and CPU seconds of one run of `command`."""
    cpu, start_time = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
    wall = time.perf_counter() - start_time
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def measure_time_ratio(fetch_command: list[str], file: Path, round_count: int) -> float:
    """Returns the median ratio of fumehood's wall time to pdftotext's, from interleaved runs."""
    commands = [*fetch_command, str(file)], ["pdftotext", str(file), "-"]
    runs = [[time_command(command) for command in commands] for _ in range(round_count)]
    ratios = []
    for index, clock in enumerate(["wall", "CPU"]):
        own_time, peer_time = (
            statistics.median(run[tool][index] for run in runs) for tool in (0, 1)
        )
        ratios.append(statistics.median(run[0][index] / run[1][index] for run in runs))
        times = f"{own_time:.2f} s, pdftotext {peer_time:.2f} s"
        print(f"{file.name} {clock}: {times}, ratio {ratios[-1]:.2f}")
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood", help="a release build")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--password", default="", help="the password of the encrypted files")
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the Markdown")
    parser.add_argument("--rounds", type=int, default=11, help="timed runs of each book; 0: none")
    arguments = parser.parse_args()
    mock_servers.isolate_network()
    fetch_command = [
        arguments.fumehood,
        "fetch",
        "--set=audit.enabled=false",
        f"--password={arguments.password}",
    ]
    manifest = json.loads((arguments.corpus / "manifest.json").read_text())
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = arguments.keep or Path(temp_directory)
        output_directory.mkdir(exist_ok=True)
        for entry in manifest:
            (output_directory / f"{entry['id']}.md").write_text(
                fetch_text(fetch_command, arguments.corpus / entry["file"])
            )
        command = [sys.executable, arguments.scorer, arguments.corpus, output_directory, "--json"]
        scores = json.loads(subprocess.check_output(command))

    print(f"{'':24}{'F1':>7}{'order':>7}")
    for name, row in (scores["pages"] | scores["types"]).items():
        order = f"{row['order']:7.3f}" if row.get("order") is not None else ""
        print(f"{name:24}{row['f1']:7.3f}{order}")
    totals, pages = scores["types"]["ALL"], scores["pages"].values()
    checks = {
        "word F1 at least 0.97": totals["f1"] >= 0.97,
        "order at least 0.89": totals["order"] >= 0.89,
        "every phrase": all(page["recall"] == 1 for page in pages if "order" not in page),
    }
    for book in (entry for entry in manifest if entry["type"] == "book"):
        checks[f"{book['id']}: order at least 0.80"] = scores["pages"][book["id"]]["order"] >= 0.8
        if arguments.rounds:
            ratio = measure_time_ratio(
                fetch_command, arguments.corpus / book["file"], arguments.rounds
            )
            checks[f"{book['id']}: at most twice pdftotext's time"] = ratio <= 2
    mock_servers.report_checks(checks)


if __name__ == "__main__":
    main()
