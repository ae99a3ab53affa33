"""Adapters that fetch a URL's text through fumehood or one of its peers."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import sites

PEERS = ["@playwright/mcp@0.0.88", "agent-browser@0.41.2", "playwright-core@1.66.1"]
CHROMIUM = "/usr/lib/chromium/chromium-headless-shell"
# A peer that does not wait for a page is polled up to this many times.
MAX_ATTEMPTS = 200

HOME = tempfile.TemporaryDirectory()
ENVIRONMENT = {"HOME": HOME.name, "PATH": os.environ["PATH"]}
FUMEHOOD_ARGUMENTS = ["--allow-private", sites.HOST]


def install_peers(directory: Path) -> None:
    """Downloads the peers once. It needs the network."""
    if not (directory / "node_modules").exists():
        command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(directory)]
        subprocess.run(command + PEERS, check=True)
    shutil.copy(Path(__file__).with_name("playwright.mjs"), directory)


def run_command(*command: str | Path) -> str:
    process = subprocess.run(
        command, env=ENVIRONMENT, cwd=HOME.name, capture_output=True, text=True
    )
    return process.stdout + process.stderr


class PageReader:
    def read_page(self, url: str, expected: str) -> str:
        """Returns the text of `url`, which should contain `expected`. This call is timed."""
        raise NotImplementedError

    def reset_browser(self) -> None:
        """Closes the browser if `read_page` does not, so that the next call starts a new one."""


class FumehoodCommand(PageReader):
    def __init__(self, binary: str, *arguments: str) -> None:
        self.command = [binary, "fetch", *FUMEHOOD_ARGUMENTS, *arguments]

    def read_page(self, url: str, expected: str) -> str:
        return run_command(*self.command, url)


class BareChromium(PageReader):
    def read_page(self, url: str, expected: str) -> str:
        return run_command(
            CHROMIUM, "--no-sandbox", "--virtual-time-budget=2000", "--dump-dom", url
        )


class PlaywrightScript(PageReader):
    def __init__(self, directory: Path, jobs: int = 1) -> None:
        self.command = ["node", str(directory / "playwright.mjs"), CHROMIUM, str(jobs)]

    def read_page(self, url: str, expected: str) -> str:
        return run_command(*self.command, expected, url)


class AgentBrowser(PageReader):
    def __init__(self, directory: Path) -> None:
        machine = {"x86_64": "x64", "aarch64": "arm64"}[os.uname().machine]
        binary = directory / f"node_modules/agent-browser/bin/agent-browser-linux-{machine}"
        binary.chmod(0o755)
        self.command = [str(binary), "--executable-path", CHROMIUM, "--args", "--no-sandbox"]

    def read_page(self, url: str, expected: str) -> str:
        run_command(*self.command, "open", url)
        texts = (run_command(*self.command, "snapshot") for _ in range(MAX_ATTEMPTS))
        return next((text for text in texts if expected in text), "")

    def reset_browser(self) -> None:
        run_command(*self.command, "close")


class McpClient(PageReader):
    def __init__(self, *command: str) -> None:
        pipe = subprocess.PIPE
        self.server = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=ENVIRONMENT, cwd=HOME.name, text=True
        )
        client_info = {"name": "bench", "version": "0"}
        self.send_request(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client_info
        )
        self.send_message({"method": "notifications/initialized"})

    def send_message(self, message: dict[str, object]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def send_request(self, method: str, **params: object) -> Any:
        self.send_message({"id": 1, "method": method, "params": params})
        return next(
            response for response in map(json.loads, self.server.stdout or []) if "id" in response
        )

    def call_tool(self, tool: str, **arguments: object) -> str:
        content = self.send_request("tools/call", name=tool, arguments=arguments)["result"][
            "content"
        ]
        return "".join(part.get("text", "") for part in content)


class FumehoodMcp(McpClient):
    def __init__(self, binary: str, *settings: str, **arguments: object) -> None:
        super().__init__(binary, "mcp", *FUMEHOOD_ARGUMENTS, *settings)
        self.arguments = {"noCache": True, "maxChars": 1_000_000, **arguments}

    def read_page(self, url: str, expected: str) -> str:
        return self.call_tool("web_fetch", url=url, **self.arguments)


class PlaywrightMcp(McpClient):
    def __init__(self, directory: Path, fresh: bool) -> None:
        server = str(directory / "node_modules/@playwright/mcp/cli.js")
        flags = ["--headless", "--isolated", "--no-sandbox", "--snapshot-mode", "none"]
        super().__init__("node", server, *flags, "--executable-path", CHROMIUM)
        self.fresh = fresh

    def read_page(self, url: str, expected: str) -> str:
        self.call_tool("browser_navigate", url=url)
        texts = (self.call_tool("browser_snapshot") for _ in range(MAX_ATTEMPTS))
        return next((text for text in texts if expected in text), "")

    def reset_browser(self) -> None:
        if self.fresh:
            self.call_tool("browser_close")
