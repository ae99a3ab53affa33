#!/usr/bin/env -S python3 -B
"""Replays recorded responses of real search engines to fumehood, and checks the parsed results.

RECORDINGS holds duckduckgo/, tavily/ and xai/; docs/search-engines.md says where they come from.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import mock_servers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fumehood")
    parser.add_argument("recordings", type=Path)
    arguments = parser.parse_args()
    mock_servers.isolate_network()

    def load_recording(name: str) -> bytes:
        return Path(arguments.recordings, name).read_bytes()

    def replay_response(engine: str, body: bytes, status: int = 200) -> Any:
        endpoints = {engine: mock_servers.start_static_server(body, status)}
        return mock_servers.run_search(arguments.fumehood, endpoints, "-n", "20", "query")

    def get_field_values(response: Any, name: str) -> list[Any]:
        return [result[name] for result in response["results"]]

    direct = replay_response("duckduckgo", load_recording("duckduckgo/results-direct-links.html"))
    wrapped = replay_response(
        "duckduckgo", load_recording("duckduckgo/results-uddg-links-and-ad.html")
    )
    challenge_page = load_recording("duckduckgo/anomaly-challenge.html")
    error_codes = [
        replay_response("duckduckgo", challenge_page, status)["error"]["code"]
        for status in (200, 202)
    ]
    recorded = json.loads(load_recording("tavily/search.json"))["response"]
    tavily = replay_response("tavily", json.dumps(recorded).encode())
    xai = replay_response("xai", load_recording("xai/responses-web-search.json"))
    responses = [direct, wrapped, tavily]
    mock_servers.report_checks(
        {
            "DuckDuckGo: ten direct links": len(direct["results"]) == 10
            and get_field_values(direct, "url")[0] == "https://rust-lang.org/",
            "DuckDuckGo: dates": "2026-02-28" in get_field_values(direct, "date"),
            "DuckDuckGo: the abstract": direct["answer"]["text"].startswith("Rust is a general")
            and "More at" not in direct["answer"]["text"],
            "DuckDuckGo: ten wrapped links, and no advertisement": len(wrapped["results"]) == 10
            and not any("duckduckgo.com" in url for url in get_field_values(wrapped, "url")),
            "DuckDuckGo: the challenge is a block at 200 and 202": error_codes
            == ["bot_challenge"] * 2,
            "Tavily: both results": get_field_values(tavily, "url")
            == get_field_values(recorded, "url"),
            "xAI: five citations and the answer": len(xai["results"]) == 5
            and xai["answer"]["text"].startswith("xAI is"),
            "every title and snippet is present": all(
                all(get_field_values(response, "title") + get_field_values(response, "snippet"))
                for response in responses
            ),
            "nothing is flagged": not any(
                response["injectionScan"]["triggered"] for response in [*responses, xai]
            ),
        }
    )


if __name__ == "__main__":
    main()
