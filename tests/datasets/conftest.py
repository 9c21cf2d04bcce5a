import http.server
import threading
import urllib.parse

import pytest
import requests

from jaxdgp.data.checks import warn_once


@pytest.fixture(autouse=True)
def _private(tmp_path_factory, monkeypatch):
    """A cache folder of the test's own, and no download from anywhere but this machine."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(cache / name))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    real = requests.get

    def get(url, **options):
        assert urllib.parse.urlsplit(url).hostname == "127.0.0.1", f"a test asked for {url}"
        return real(url, **options)

    monkeypatch.setattr(requests, "get", get)
    warn_once.cache_clear()


@pytest.fixture
def server():
    """A loopback server. ``files`` maps a path to bytes, a status, or (bytes, promised length)."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.asked.append(self.path)
            reply = httpd.files.get(self.path, 404)
            if isinstance(reply, int):
                return self.send_error(reply)
            body, length = reply if isinstance(reply, tuple) else (reply, len(reply))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.asked, httpd.url = {}, [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()
