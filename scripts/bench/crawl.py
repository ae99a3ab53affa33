#!/usr/bin/env -S python3 -B
"""Crawls a local site, and prints fumehood's own memory and descriptors during the crawl."""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
import mock_servers

PARAGRAPH = "<p>" + "The tide rises and falls twice a day, as the Moon pulls at the sea. " * 8


def render_page(path: str) -> tuple[int, bytes]:
    """Returns about 20 KB of text, with links to ten pages that no other page links to."""
    if not path[1:].isdigit():
        return 404, b""
    number = int(path[1:])
    links = "".join(f'<li><a href="/{10 * number + n}">More</a>' for n in range(1, 11))
    return 200, f"<!doctype html><h1>Page {number}</h1>{PARAGRAPH * 36}<ul>{links}</ul>".encode()


def format_resource_usage(pid: int) -> str:
    private_kb = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    descriptor_count = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return f"{int(private_kb) / 1024:5.1f} MB private, {descriptor_count} descriptors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fumehood to measure")
    parser.add_argument("--pages", type=int, default=1000)
    arguments = parser.parse_args()
    mock_servers.isolate_network()
    base_url = mock_servers.start_server(render_page)
    # Ten extra pages are requested, so that the crawl is still running at the last sample.
    command = [arguments.program, "crawl", f"{base_url}/0", "--json", "--allow-private", base_url]
    command += [f"--max-pages={arguments.pages + 10}", "--depth=9"]
    command += ["--set=crawl.delay_seconds=0", "--set=audit.enabled=false"]
    start_time, success_count = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=mock_servers.ENVIRONMENT) as process:
        for page_count, line in enumerate(process.stdout or [], 1):
            success_count += "body" in json.loads(line)
            if page_count % max(arguments.pages // 10, 1) == 0 and page_count <= arguments.pages:
                elapsed = time.perf_counter() - start_time
                print(
                    f"{page_count:6} pages, {elapsed:4.0f} s:", format_resource_usage(process.pid)
                )
    mock_servers.report_checks({"every page was read": success_count == arguments.pages + 10})


main()
