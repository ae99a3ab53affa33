#!/usr/bin/env -S python3 -B
"""Times fumehood against other readers, interleaved, in an isolated network namespace."""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
import chart
import readers
import sites

import mock_servers

BENCH_DIRECTORY = Path(__file__).resolve().parents[2] / "target/bench"
# Simulates an agent's delay between calls.
PAUSE_SECONDS = 0.6

TimesByReader = dict[str, dict[str, float]]


def measure_readers(
    page_readers: dict[str, readers.PageReader], pages: dict[str, tuple[str, str]], round_count: int
) -> TimesByReader:
    """Returns each reader's median milliseconds on each page, after one warm-up round."""
    samples: dict[tuple[str, str], list[float]] = {}
    for _ in range(round_count + 1):
        for page, (path, expected) in pages.items():
            for name, reader in page_readers.items():
                time.sleep(PAUSE_SECONDS)
                start_time = time.perf_counter()
                text = reader.read_page(f"http://{sites.HOST}{path}", expected)
                samples.setdefault((name, page), []).append(
                    1000 * (time.perf_counter() - start_time)
                )
                if expected not in text:
                    raise SystemExit(f"{name} did not read {page}: {text[:500]}")
                reader.reset_browser()
    return {
        name: {page: statistics.median(samples[name, page][1:]) for page in pages}
        for name in page_readers
    }


def print_table(times: TimesByReader) -> None:
    pages = list(next(iter(times.values())))
    print("| |", " | ".join(pages), "|\n|" + "---|" * (len(pages) + 1))
    for name, row in times.items():
        print("|", name, "|", " | ".join(f"{row[page]:.0f}" for page in pages), "|", flush=True)


def check_at_most(name: str, ratio: float, target: float) -> tuple[str, bool]:
    return f"{name}: {ratio:.2f}, target {target}", ratio <= target


def benchmark_single_pages(binary: str, round_count: int) -> list[tuple[str, bool]]:
    page_readers = {
        "fumehood MCP": readers.FumehoodMcp(binary),
        "Playwright MCP, fresh browser": readers.PlaywrightMcp(BENCH_DIRECTORY, fresh=True),
        "Playwright MCP, one shared browser": readers.PlaywrightMcp(BENCH_DIRECTORY, fresh=False),
        "fumehood command": readers.FumehoodCommand(binary),
        "Playwright script": readers.PlaywrightScript(BENCH_DIRECTORY),
        "agent-browser, fresh": readers.AgentBrowser(BENCH_DIRECTORY),
    }
    times = measure_readers(page_readers, sites.PAGES, round_count)
    print_table(times)
    (BENCH_DIRECTORY / "speed.svg").write_text(chart.render_svg(times))
    mcp, playwright_mcp, _, command, script, agent_browser = times.values()
    own_times, bare_times = measure_readers(
        {"ours": readers.FumehoodCommand(binary), "bare": readers.BareChromium()},
        {"small": sites.PAGES["small app"]},
        3 * round_count,
    ).values()

    def compute_mean_ratio(own_times: dict[str, float], peer_times: dict[str, float]) -> float:
        return statistics.geometric_mean(own_times[page] / peer_times[page] for page in own_times)

    return [
        check_at_most("MCP to Playwright MCP", compute_mean_ratio(mcp, playwright_mcp), 0.5),
        check_at_most(
            "the same, worst page", max(mcp[page] / playwright_mcp[page] for page in mcp), 0.8
        ),
        check_at_most("command to Playwright script", compute_mean_ratio(command, script), 0.45),
        check_at_most("command to agent-browser", compute_mean_ratio(command, agent_browser), 0.7),
        check_at_most(
            "command to bare Chromium, small app", compute_mean_ratio(own_times, bare_times), 1.25
        ),
    ]


def benchmark_throughput(binary: str, url_count: int, jobs: int) -> list[tuple[str, bool]]:
    path, expected = sites.PAGES["small app"]
    urls = [f"http://{sites.HOST}{path}?{number}" for number in range(url_count)]
    commands = {
        "fumehood": readers.FumehoodCommand(binary, "--jobs", str(jobs)).command,
        "Playwright": [*readers.PlaywrightScript(BENCH_DIRECTORY, jobs).command, expected],
    }
    rates = []
    for name, command in commands.items():
        start_time = time.perf_counter()
        success_count = readers.run_command(*command, *urls).count(expected)
        rates.append(success_count / (time.perf_counter() - start_time))
        rate = f"{rates[-1]:.1f} a second with {jobs} jobs"
        print(f"{name}: {success_count} of {url_count} pages, {rate}")
    return [check_at_most("time for many pages, to Playwright's", rates[1] / rates[0], 0.5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--urls", type=int, default=200, help="URLs to fetch in one command")
    parser.add_argument("--delay", type=float, default=0, help="response latency in milliseconds")
    arguments = parser.parse_args()
    readers.install_peers(BENCH_DIRECTORY)
    apps_root = sites.build_apps(BENCH_DIRECTORY / "apps")
    mock_servers.isolate_network()
    sites.SiteServer(apps_root).delay_seconds = arguments.delay / 1000
    binary = str(arguments.fumehood.resolve())
    checks = benchmark_single_pages(binary, arguments.rounds) if arguments.rounds else []
    checks += benchmark_throughput(binary, arguments.urls, jobs=4) if arguments.urls else []
    mock_servers.report_checks(dict(checks))


if __name__ == "__main__":
    main()
