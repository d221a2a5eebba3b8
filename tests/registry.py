"""A package index and an npm registry on loopback, with tiny packages whose releases have dates."""

import base64
import hashlib
import http.server
import io
import json
import os
import re
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from uv import find_uv_bin


class Registry:
    def __init__(self, address):
        self.address, self.pages, self.asked = address, {}, []

    def wheel(self, name, version, code, requires=(), days_ago=400, notes="", files=None):
        info, data = f"{name}-{version}.dist-info", io.BytesIO()
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        files = {
            **(files or {}),
            f"{name}.py": code,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}\n{notes}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(data, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        file = f"{name}-{version}-py3-none-any.whl"
        self.pages[f"/{file}"] = data.getvalue()
        page = self.pages.setdefault(f"/simple/{name}/", {"meta": {"api-version": "1.1"}, "name": name, "files": []})
        hashes = {"sha256": hashlib.sha256(data.getvalue()).hexdigest()}
        page["files"].append({"filename": file, "url": f"/{file}", "hashes": hashes, "upload-time": _ago(days_ago)})

    def tarball(self, name, version, code, requires=None, days_ago=400):
        manifest, data = {"name": name, "version": version, "dependencies": requires or {}}, io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        path = f"/{name}/-/{name}-{version}.tgz"
        self.pages[path] = data.getvalue()
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()}"
        page = self.pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        page["versions"][version] = {**manifest, "dist": {"tarball": self.address + path, "integrity": integrity}}
        page["time"][version], page["dist-tags"] = _ago(days_ago), {"latest": version}


@contextmanager
def serving(monkeypatch, home):
    """The user's settings name this registry, and no other."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            registry.asked.append(self.path)
            if (page := registry.pages.get(self.path)) is None:
                return self.send_error(404)
            body = page if isinstance(page, bytes) else json.dumps(page).encode()
            self.send_response(200)
            kind = "vnd.pypi.simple.v1+json" if self.path.startswith("/simple/") else "json"
            self.send_header("Content-Type", f"application/{kind}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-cache")
            self.end_headers()
            return self.wfile.write(body * (self.command == "GET"))

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry = Registry(f"http://127.0.0.1:{server.server_port}")
        for name in [name for name in os.environ if re.match(r"(?i)pip_|uv_|npm_config_", name)]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.address}/simple")
        monkeypatch.setenv("npm_config_registry", registry.address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("UV_CACHE_DIR", str(home / "uv"))
        monkeypatch.setenv("npm_config_cache", str(home / "npm"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield registry
        server.shutdown()


def uv(cwd, *arguments):
    subprocess.run([find_uv_bin(), "-q", *map(str, arguments)], cwd=cwd, check=True)


def _ago(days):
    return f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%S}.000Z"
