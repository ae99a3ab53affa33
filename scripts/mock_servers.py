"""Mock HTTP servers for checks and benchmarks, in a network namespace with only loopback."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def isolate_network() -> None:
    """Re-executes this script in a network namespace that has only a loopback interface."""
    if "FUMEHOOD_ISOLATED" not in os.environ:
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-B", *sys.argv]
        os.execvpe("unshare", command, {**os.environ, "FUMEHOOD_ISOLATED": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def start_server(
    handle_request: Callable[[str], tuple[int, bytes]], content_types: dict[str, str] | None = None
) -> str:
    """Serves the status and body from `handle_request(path)` until exit. Returns the base URL.

    `content_types` holds the content type of each path that needs one.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, body = handle_request(self.path)
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            if content_types and self.path in content_types:
                self.send_header("content-type", content_types[self.path])
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def start_static_server(body: bytes, status: int = 200) -> str:
    return start_server(lambda _: (status, body))


def build_engine_arguments(endpoints: dict[str, str]) -> list[str]:
    """Returns the arguments that make `endpoints` the only search engines."""
    assignments = ["audit.enabled=false", f"search.engines={','.join(endpoints)}"]
    assignments += [f"endpoints.{engine}={url}" for engine, url in endpoints.items()]
    return [f"--set={assignment}" for assignment in assignments]


# Excludes the user's settings, proxies and API keys.
ENVIRONMENT = {"HOME": "/nonexistent", "TAVILY_API_KEY": "mock-key", "XAI_API_KEY": "mock-key"}


def run_search(binary: str, endpoints: dict[str, str], *arguments: str) -> Any:
    """Runs `fumehood search` and returns its parsed JSON output."""
    command = [binary, "search", "--json", *build_engine_arguments(endpoints), *arguments]
    return json.loads(subprocess.run(command, env=ENVIRONMENT, capture_output=True).stdout)


def report_checks(checks: dict[str, bool]) -> None:
    """Prints each check, and exits with 1 if any failed."""
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(checks.values()))
