#!/usr/bin/env -S python3 -B
"""Searches through a real SearXNG, with its JSON on and off. Its one engine is a local mock.

PYTHON is an interpreter that can import SearXNG's `searx` package.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mock_servers

PAGES = [
    {"url": "https://example.org/a?b=1&c=2", "title": "Tides <T> & more", "content": "High tides."},
    {"url": "https://example.org/bare", "title": "Bare", "content": ""},
]


def handle_engine_request(path: str) -> tuple[int, bytes]:
    if "broken" in path:
        return 500, b""
    return 200, json.dumps({"pages": PAGES if "tides" in path else []}).encode()


@contextmanager
def run_searxng(python: str, port: int, formats: list[str]) -> Iterator[str]:
    engine = {
        "name": "mock",
        "engine": "json_engine",
        "shortcut": "si",
        "categories": "general",
        "enable_http": True,
        "search_url": mock_servers.start_server(handle_engine_request) + "/?q={query}",
        "results_query": "pages",
        **{f"{field}_query": field for field in PAGES[0]},
    }
    settings = {
        "use_default_settings": {"engines": {"keep_only": []}},
        "server": {"port": port, "secret_key": "for this check alone"},
        "search": {"formats": formats},
        "engines": [engine],
    }
    with tempfile.TemporaryDirectory() as directory:
        settings_path = Path(directory, "settings.yml")
        settings_path.write_text(json.dumps(settings))
        environment = {
            "SEARXNG_SETTINGS_PATH": str(settings_path),
            "TMPDIR": directory,
            "PATH": os.defpath,
        }
        with Path(directory, "log").open("w") as log:
            command = [python, "-m", "searx.webapp"]
            server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    raise SystemExit(
                        f"SearXNG did not start:\n{Path(directory, 'log').read_text()}"
                    )
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as client_socket:
        return client_socket.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood")
    parser.add_argument("python")
    arguments = parser.parse_args()
    mock_servers.isolate_network()
    checks: dict[str, bool] = {}
    for port, formats in [(8881, ["html", "json"]), (8882, ["html"])]:
        with run_searxng(arguments.python, port, formats) as url:
            (
                search_response,
                empty_response,
                answer_response,
                caller_response,
                bang_response,
                error_response,
            ) = (
                mock_servers.run_search(arguments.fumehood, {"searxng": url}, query)
                for query in ["tides", "nothing", "sum 2 3", "user-agent", "!! tides", "broken"]
            )
        actual_results = [
            [result["url"], result["title"], result["snippet"]]
            for result in search_response.get("results", [])
        ]
        outcomes = {
            "results": actual_results == [list(page.values()) for page in PAGES],
            "no results is empty": empty_response.get("engines") == {"searxng": "empty"},
            "a direct answer": "= 5" in str(answer_response.get("answer")),
            "no answer about the caller": caller_response.get("answer", "") is None,
            "a bang stays text": bang_response.get("count") == len(PAGES),
            "a broken engine is a failure": "reported an error" in str(error_response.get("error")),
        }
        checks |= {f"{formats[-1]}: {name}": passed for name, passed in outcomes.items()}
    mock_servers.report_checks(checks)


if __name__ == "__main__":
    main()
