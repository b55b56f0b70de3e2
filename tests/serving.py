"""A folder served over HTTP on loopback, for the tests of downloads."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(folder, monkeypatch, *, cut_short=False):
    """Allows downloads, and yields the server's URL and the list of paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def copyfile(self, source, destination):
            destination.write(source.read(3 if cut_short else -1))

        def log_request(self, *_):
            asked.append(self.path)

        def log_error(self, *_):
            pass

    monkeypatch.delenv("COMPGEN_OFFLINE", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
            monkeypatch.setenv("COMPGEN_OFFLINE", "1")


def checksum(path):
    return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
