#!/usr/bin/env -S python3 -B
"""Scores `fumehood fetch` on saved pages, served where there is no network but loopback.

CORPUS holds manifest.json, pages/, truth/ and its own score.py.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))
import mock_servers

ENVELOPE = re.compile(r"^<<<UNTRUSTED_WEB_CONTENT[^\n]*\n(.*)^<<<END_UNTRUSTED", re.M | re.S)


def load_manifest(corpus: Path) -> dict[str, Any]:
    """Returns the manifest entries of `corpus` by page ID."""
    pages = json.loads((corpus / "manifest.json").read_text("utf-8"))
    return {page["id"]: page for page in pages}


def serve_corpus(corpus: Path, pages: dict[str, Any]) -> str:
    """Serves each page at /ID. Returns the base URL."""

    def handle_request(path: str) -> tuple[int, bytes]:
        page = pages.get(path[1:])
        return (200, gzip.decompress((corpus / page["file"]).read_bytes())) if page else (404, b"")

    return mock_servers.start_server(
        handle_request, {f"/{page_id}": page["content_type"] for page_id, page in pages.items()}
    )


def fetch_pages(
    command: list[str], base_url: str, page_ids: list[str], output_directory: Path
) -> dict[str, Any]:
    """Writes each page's Markdown as ID.md, and returns its timings."""
    command = [*command, "--json", "--set=audit.enabled=false", "--allow-private=127.0.0.1"]
    urls = [f"{base_url}/{page_id}" for page_id in page_ids]
    environment = mock_servers.ENVIRONMENT | {"PATH": "/usr/bin:/bin"}
    timings = {}
    with subprocess.Popen([*command, *urls], env=environment, stdout=subprocess.PIPE) as process:
        for page_id, line in zip(page_ids, process.stdout or [], strict=True):
            result = json.loads(line)
            envelope_match = ENVELOPE.search(result.get("body", {}).get("content", ""))
            (output_directory / f"{page_id}.md").write_text(
                envelope_match[1] if envelope_match else "", "utf-8"
            )
            (output_directory / f"{page_id}.json").write_bytes(line)
            if envelope_match:
                timings[page_id] = result["timingsMs"]
            else:
                print(f"{page_id}: {result['error']['message']}", file=sys.stderr)
    return timings


def print_scores(corpus: Path, output_directory: Path) -> None:
    subprocess.run(
        [sys.executable, "-B", corpus / "score.py", corpus, output_directory], check=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood", help="a release build")
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("output", type=Path, help="the directory for each page's Markdown and JSON")
    parser.add_argument("--jobs", default="1", help="pages fetched concurrently")
    parser.add_argument("--timeout", default="30", help="seconds allowed for each page")
    arguments = parser.parse_args()
    mock_servers.isolate_network()
    pages = load_manifest(arguments.corpus)
    arguments.output.mkdir(parents=True, exist_ok=True)
    command = [
        arguments.fumehood,
        "fetch",
        "--jobs",
        arguments.jobs,
        "--timeout",
        arguments.timeout,
    ]
    timings = fetch_pages(
        command, serve_corpus(arguments.corpus, pages), list(pages), arguments.output
    )
    print_scores(arguments.corpus, arguments.output)
    for stage in ["extract", "total"]:
        times = sorted((page_timings[stage], page_id) for page_id, page_timings in timings.items())
        median, (max_ms, slowest_id) = times[len(times) // 2][0], times[-1]
        print(f"{stage}: median {median} ms, at most {max_ms} ms ({slowest_id})")


if __name__ == "__main__":
    main()
