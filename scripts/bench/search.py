#!/usr/bin/env -S python3 -B
"""Times fumehood's overhead in a search, and what one hanging engine adds to it.

Three local mock engines respond immediately, so only fumehood's work is measured.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
import mock_servers

SNIPPET = "The tide rises and falls twice a day, as the Moon and the Sun pull at the sea. " * 4


def start_mock_engines(result_count: int) -> dict[str, str]:
    """Starts three engines with `result_count` results each; half are shared with the next."""

    def build_results(start_index: int) -> list[dict[str, str]]:
        urls = (
            f"https://example.org/{number}"
            for number in range(start_index, start_index + result_count)
        )
        return [{"url": url, "title": "Tide tables", "content": SNIPPET} for url in urls]

    # As much markup as DuckDuckGo puts around a result: about 3 KB.
    padding = '<div class="result__extras"><span class="icon"><img src="/i.ico"></span></div>' * 32
    html = "".join(
        f'<div class="result"><h2><a class="result__a" href="{page["url"]}">{page["title"]}</a>'
        f'</h2>{padding}<a class="result__snippet">{page["content"]}</a></div>'
        for page in build_results(0)
    )
    return {
        "duckduckgo": mock_servers.start_static_server(html.encode()),
        "tavily": mock_servers.start_static_server(
            json.dumps({"results": build_results(result_count // 2)}).encode()
        ),
        "searxng": mock_servers.start_static_server(
            json.dumps({"results": build_results(result_count)}).encode()
        ),
    }


def measure_median_ms(operation: Callable[[], object], round_count: int) -> float:
    def time_once() -> float:
        start_time = time.perf_counter()
        operation()
        return 1000 * (time.perf_counter() - start_time)

    return statistics.median(time_once() for _ in range(round_count))


def read_cpu_ms(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return 1000 * (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def benchmark_server(
    binary: str, endpoints: dict[str, str], round_count: int
) -> tuple[float, float]:
    """Returns the wall and CPU milliseconds of one `web_search` in a running MCP server."""
    command = [binary, "mcp", *mock_servers.build_engine_arguments(endpoints)]
    pipe, environment = subprocess.PIPE, mock_servers.ENVIRONMENT
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as server:

        def send_request(method: str, params: object) -> str:
            assert server.stdin and server.stdout
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=server.stdin, flush=True)
            return str(server.stdout.readline())

        def run_search() -> None:
            response = send_request(
                "tools/call", {"name": "web_search", "arguments": {"query": "tides"}}
            )
            if "8. Tide tables" not in response:
                raise SystemExit(f"the search failed: {response}")

        client_info = {"name": "bench", "version": "0"}
        send_request(
            "initialize",
            dict(protocolVersion="2025-06-18", capabilities={}, clientInfo=client_info),
        )
        run_search()
        cpu_before = read_cpu_ms(server.pid)
        wall = measure_median_ms(run_search, round_count)
        return wall, (read_cpu_ms(server.pid) - cpu_before) / round_count


def benchmark_command(
    binary: str, endpoints: dict[str, str], round_count: int
) -> tuple[float, float]:
    """Returns the wall and CPU milliseconds of a whole `fumehood search` process."""

    def run_search() -> None:
        if mock_servers.run_search(binary, endpoints, "tides").get("count") != 8:
            raise SystemExit("the search failed")

    cpu_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = measure_median_ms(run_search, round_count)
    return wall, 1000 * (
        sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    ) / round_count


def handle_without_response(_: str) -> tuple[int, bytes]:
    time.sleep(3600)
    return 504, b""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood", help="a release build")
    binary = parser.parse_args().fumehood
    mock_servers.isolate_network()
    baseline_endpoints = start_mock_engines(10)
    rows = {
        "server": benchmark_server(binary, baseline_endpoints, 300),
        "server, ten times the results": benchmark_server(binary, start_mock_engines(100), 100),
        "server, one engine hanging": benchmark_server(
            binary,
            baseline_endpoints | {"tavily": mock_servers.start_server(handle_without_response)},
            5,
        ),
        "command, start included": benchmark_command(binary, baseline_endpoints, 30),
    }
    print(f"{'':32}{'wall ms':>9}{'CPU ms':>9}{'CPU ratio':>11}")
    for name, (wall, cpu) in rows.items():
        print(f"{name:32}{wall:9.1f}{cpu:9.1f}{cpu / rows['server'][1]:11.1f}")
    added_ms = rows["server, one engine hanging"][0] - rows["server"][0]
    mock_servers.report_checks(
        {
            "under 10 ms of CPU a search": rows["server"][1] < 10,
            "a hanging engine adds under 1.5 s": added_ms < 1500,
        }
    )


if __name__ == "__main__":
    main()
