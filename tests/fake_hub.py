"""The little of the Hugging Face hub that a download needs, on loopback."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
import urllib.parse


class FakeHub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.branches, self.requests = {}, {}, []

    def push(self, folder, branch="main"):
        files = {
            str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()
        }
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[commit], self.branches[branch] = files, commit
        return commit


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        hub.requests.append(path)
        found = re.search(r"/(revision|tree|resolve)/([^/]+)/?(.*)", path)
        route, revision, name = found.groups() if found else ("revision", "main", "")
        commit = hub.branches.get(revision, revision)
        files, status, headers, body = hub.commits.get(commit), 200, {"X-Repo-Commit": commit}, b""
        if files is None:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif route == "resolve":
            body, headers["ETag"] = files[name], f'"{hashlib.sha256(files[name]).hexdigest()}"'
        elif route == "tree":
            listed = [
                {"type": "file", "path": n, "size": len(b), "oid": "0" * 40}
                for n, b in files.items()
            ]
            body = json.dumps(listed).encode()
        else:
            body = json.dumps({"id": "lab/model", "sha": commit}).encode()
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(monkeypatch, cache):
    from huggingface_hub import close_session, constants

    with FakeHub() as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        close_session()
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
    close_session()
