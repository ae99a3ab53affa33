"""The pages that the page benchmarks read, and their HTTP server."""

import base64
import json
import mimetypes
import random
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "127.0.0.1:8040"
END_MARKER = "The last line of the page"

# Each page's path, and text that its result must contain.
PAGES = {
    "small app": ("/small/", "Tide at pier 7"),
    "600 sections": ("/sections/600/", END_MARKER),
    "Swagger": ("/swagger/", "Subscribe to storm surge alerts"),
    "Redoc": ("/redoc/", "The subscription was stored"),
    "docsify": ("/docsify/", "doubles in volume within six hours"),
    "TodoMVC": ("/todo/", "Return the library atlas"),
}

SMALL_APP_HTML = """<!doctype html><title>Tides</title><main></main><script>
fetch('/small/tides.json').then((response) => response.json()).then((tides) => {
  document.querySelector('main').innerHTML = '<h1>Tides today</h1>' +
    tides.map((tide, pier) => `<p>Tide at pier ${pier}: ${tide} metres.</p>`).join('');
});
</script>"""

PLAIN_CSS = "body{font:16px/1.5 sans-serif;max-width:46em;margin:auto}code{background:#eee}"
STYLED_CSS = """@font-face{font-family:Own;src:url(data:font/ttf;base64,FONT)}
body{font:16px/1.5 Own;max-width:46em;margin:auto;background:linear-gradient(#fff,#eef)}
h1{background:linear-gradient(90deg,#b26,#24c);background-clip:text;color:transparent}
h2{color:#fff;background:linear-gradient(90deg,#402060,#104060);border-radius:8px;padding:8px}
section{box-shadow:0 2px 8px #0003;padding:1px 16px}"""
WORDS = "the tide rises over a long grey shore while boats wait for water under their keels".split()


def build_article(section_count: int, style: str = PLAIN_CSS) -> str:
    """Returns an article of `section_count` sections, with no two paragraphs alike."""
    generator = random.Random(section_count)

    def generate_words(length: int) -> str:
        return " ".join(generator.choices(WORDS, k=length))

    body = "".join(
        f"<section><h2>Part {number}</h2><p>{generate_words(30)} "
        f"<a href='/part/{number}'>{generate_words(3)}</a> "
        f"{generate_words(20)} <code>tide_{number}()</code>.</p>"
        f"<ul><li>{generate_words(8)}<li>{generate_words(8)}</ul></section>"
        for number in range(section_count)
    )
    head = f"<!doctype html><meta charset=utf-8><title>Tides</title><style>{style}</style>"
    return f"{head}<article><h1>Tides</h1>{body}<p>{END_MARKER} is this one.</p></article>"


def build_styled_article(section_count: int) -> str:
    """Returns the article of `build_article` with gradients, shadows and a web font."""
    font = subprocess.check_output(["fc-match", "-f", "%{file}", "Liberation Serif"], text=True)
    encoded = base64.b64encode(Path(font).read_bytes()).decode()
    return build_article(section_count, STYLED_CSS.replace("FONT", encoded))


def build_apps(directory: Path) -> Path:
    """Downloads the real apps once, and returns their web root. It needs the network."""
    if not (directory / "expect.json").exists():
        subprocess.run([Path(__file__).with_name("apps.sh"), directory], check=True)
    return directory / "site"


class SiteServer:
    """Serves from memory at HOST, delaying each response by `delay_seconds`."""

    def __init__(self, apps_root: Path) -> None:
        self.apps_root = apps_root
        self.delay_seconds = 0.0
        self.files = {
            "/small/": SMALL_APP_HTML.encode(),
            "/small/tides.json": json.dumps([pier / 4 for pier in range(8)]).encode(),
        }
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                path = self.path.split("?")[0]
                body = site.get_body(path)
                time.sleep(site.delay_seconds)
                self.send_response(404 if body is None else 200)
                self.send_header("content-type", mimetypes.guess_type(path)[0] or "text/html")
                self.send_header("content-length", str(len(body or b"")))
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, format: str, *args: object) -> None:
                pass

        class QuietServer(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request: object, client_address: object) -> None:
                """Ignores the broken connections that a killed browser leaves."""

        address, port = HOST.split(":")
        server = QuietServer((address, int(port)), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def get_body(self, path: str) -> bytes | None:
        if path not in self.files:
            file = self.apps_root / path.lstrip("/") / ("index.html" if path.endswith("/") else "")
            match path.split("/"):
                case ["", "sections", section_count, ""]:
                    self.files[path] = build_article(int(section_count)).encode()
                case ["", "styled", section_count, ""]:
                    self.files[path] = build_styled_article(int(section_count)).encode()
                case parts if file.is_file() and ".." not in parts:
                    self.files[path] = file.read_bytes()
        return self.files.get(path)
