#!/usr/bin/env python3
"""A small HTTP orchestrator: it runs a command once for each deployment that Soloist starts.

    ORCHESTRATOR_TOKEN=… ./orchestrator.py 127.0.0.1:7700 ./deploy.sh

It keeps its records in memory. One for production stores them, so that a restart forgets no build.
"""

import contextlib
import hmac
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit


@dataclass
class Build:
    status: str = "building"
    url: str | None = None
    error: str | None = None
    log: list[str] = field(default_factory=list)
    group: int | None = None
    cancelled: bool = False


lock = threading.Lock()
builds: dict[str, Build] = {}
fences: dict[str, int] = {}


def run(build: Build, deployment: str, request: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("r") as url_file:
        given = {name: request[name] or "" for name in ("app", "slug", "revision", "fence")}
        given |= {f"param_{re.sub('[-.]', '_', name)}": value for name, value in request["params"].items()}
        given |= {"deployment": deployment, "url_file": url_file.name}
        variables = {f"SOLOIST_{name.upper()}": str(value) for name, value in given.items()}
        try:
            with subprocess.Popen(
                sys.argv[2:],
                env={"PATH": os.environ["PATH"]} | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
            ) as process:
                with lock:
                    build.group = process.pid
                    stop_if_cancelled(build)
                for line in process.stdout or ():
                    build.log.append(line.rstrip("\n"))
            error = f"The build exited with status {process.returncode}." if process.returncode else None
        except OSError as cause:
            error = f"The build could not be started: {cause}"
        with lock:
            build.group, build.url, build.error = None, url_file.read().strip() or None, error
            build.status = "succeeded" if error is None else "cancelled" if build.cancelled else "failed"


def stop_if_cancelled(build: Build) -> None:
    if build.cancelled and build.group:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.group, signal.SIGKILL)


def start(deployment: str, request: dict[str, Any]) -> Build:
    # A frozen replica's request can arrive after a later build has begun.
    if request["fence"] < fences.get(request["app"], 0):
        return Build(status="failed", error="A later build of this app has begun.")
    fences[request["app"]] = request["fence"]
    build = Build()
    threading.Thread(target=run, args=(build, deployment, request)).start()
    return build


class Handler(BaseHTTPRequestHandler):
    def handle_call(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        expected = f"Bearer {os.environ['ORCHESTRATOR_TOKEN']}"
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected.encode()):
            return self.answer(401, {"error": "The token is wrong."})
        target = urlsplit(self.path)
        deployment = target.path.removeprefix("/deployments/")
        after = int(parse_qs(target.query).get("log_after", ["0"])[0])
        with lock:
            if deployment not in builds and self.command == "PUT":
                builds[deployment] = start(deployment, json.loads(body))
            elif self.command == "DELETE":
                # An unknown id is remembered, since its PUT may still be on its way.
                builds.setdefault(deployment, Build(status="cancelled")).cancelled = True
                stop_if_cancelled(builds[deployment])
            build = builds.get(deployment)
            state = build and {"status": build.status, "url": build.url, "error": build.error, "log": build.log[after:]}
        return self.answer(200, state) if state else self.answer(404, {"error": "There is no such deployment."})

    do_PUT = do_GET = do_DELETE = handle_call

    def answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not os.environ.get("ORCHESTRATOR_TOKEN"):
        sys.exit(__doc__)
    host, port = sys.argv[1].rsplit(":", 1)
    ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
