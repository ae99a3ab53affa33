#!/usr/bin/env -S python3 -B
"""Times each fetch feature through each interface, and measures memory use and scaling."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
import peers
import readers
import sites

import mock_servers

PAGES = {
    "small app": sites.PAGES["small app"],
    "60 sections": ("/sections/60/", sites.END_MARKER),
    "10 styled": ("/styled/10/", sites.END_MARKER),
    "100 styled": ("/styled/100/", sites.END_MARKER),
}


def list_process_tree(pid: int) -> list[int]:
    children_files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in children_files for child in file.read_text().split()]
    return [pid, *(member for child in children for member in list_process_tree(child))]


def sum_memory_mb(pids: list[int], file: str, field: str) -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/{file}").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_sandbox_memory(binary: str, path: str, delay_seconds: float) -> float:
    """Returns the private megabytes of a sandbox that is idle after loading `path`."""
    command = [*readers.FumehoodCommand(binary, "--wait-for", "#never").command, build_url(path)]
    with subprocess.Popen(command, env=readers.ENVIRONMENT) as process:
        time.sleep(delay_seconds)
        sandbox_mb = sum_memory_mb(
            list_process_tree(process.pid)[1:], "smaps_rollup", "Private_Dirty"
        )
        process.kill()
    return sandbox_mb


def measure_fetch(binary: str, path: str) -> tuple[float, float]:
    """Returns the seconds that one command takes, and the peak megabytes of its largest process."""
    command = [*readers.FumehoodCommand(binary, "--timeout", "120").command, build_url(path)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, env=readers.ENVIRONMENT, stdout=subprocess.PIPE, text=True)
    if sites.END_MARKER not in "".join(process.stdout or []):
        raise SystemExit(f"{path} was not read")
    return time.perf_counter() - start_time, os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def build_url(path: str) -> str:
    return f"http://{sites.HOST}{path}"


def check_resource_limits(binary: str) -> list[tuple[str, bool]]:
    server = readers.FumehoodMcp(binary)
    server.read_page(build_url("/small/"), "")
    idle_mb = sum_memory_mb([server.server.pid], "status", "VmRSS")
    server.server.kill()
    checks = [
        peers.check_at_most("server, MB", idle_mb, 40),
        peers.check_at_most(
            "sandbox on the small app, private MB", measure_sandbox_memory(binary, "/small/", 2), 80
        ),
    ]
    baseline, large = (
        min(measure_fetch(binary, f"/sections/{n}/") for _ in range(2)) for n in (600, 6000)
    )
    return [
        *checks,
        peers.check_at_most("time of 6000 sections to 600", large[0] / baseline[0], 12),
        peers.check_at_most("memory of 6000 sections to 600", large[1] / baseline[1], 12),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    mock_servers.isolate_network()
    server, binary = sites.SiteServer(peers.BENCH_DIRECTORY), str(arguments.fumehood.resolve())
    checks = check_resource_limits(binary)
    page_readers = {
        "MCP": readers.FumehoodMcp(binary),
        "MCP, screenshot": readers.FumehoodMcp(binary, screenshot=True),
        "command": readers.FumehoodCommand(binary),
        "command, screenshot": readers.FumehoodCommand(binary, "--screenshot", "page.png"),
        "command, report": readers.FumehoodCommand(binary, "--report", "report.html"),
    }
    times = peers.measure_readers(page_readers, PAGES, arguments.rounds)
    server.delay_seconds = 0.05
    delayed = {f"{name}, 50 ms latency": page_readers[name] for name in ("MCP", "command")}
    peers.print_table(times | peers.measure_readers(delayed, PAGES, arguments.rounds))
    mock_servers.report_checks(dict(checks))


if __name__ == "__main__":
    main()
