#!/usr/bin/env python3
"""A hosting platform's backend in small: it signs tenants up, publishes for them, and keeps its own table.

    ./backend.py signup TENANT
    ./backend.py publish TENANT APP REVISION USER
    ./backend.py log-token TENANT
    ./backend.py follow
    ./backend.py list TENANT

It needs an admin's SOLOIST_TOKEN and SOLOIST_URL, and keeps its tables in platform.db.
"""

import http.client
import json
import os
import re
import sqlite3
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

Json = dict[str, Any]

SCHEMA = """
CREATE TABLE IF NOT EXISTS deployments (
    id TEXT PRIMARY KEY, tenant TEXT, app TEXT, revision TEXT, status TEXT, user TEXT, created_at TEXT);
CREATE TABLE IF NOT EXISTS feed (only INTEGER PRIMARY KEY, cursor TEXT);
"""


class Refused(Exception):
    def __init__(self, problem: Json) -> None:
        super().__init__(problem["detail"])
        self.code: str = problem["code"]


def call(method: str, path: str, body: Json | None = None, key: str | None = None) -> Json:
    """Repeats a read, or a write that has a key, for as long as Soloist is unavailable."""
    headers = {"Authorization": f"Bearer {os.environ['SOLOIST_TOKEN']}"} | ({"Idempotency-Key": key} if key else {})
    url = os.environ.get("SOLOIST_URL", "http://127.0.0.1:7654") + "/v1" + path
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                answer: Json = json.load(response)
                return answer
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                raise Refused(json.load(error)) from None
            if method != "GET" and key is None:
                raise
            print(f"Trying again: {error}", file=sys.stderr)
            time.sleep(1)


def items(path: str) -> Iterator[Json]:
    cursor = ""
    while cursor is not None:
        page = call("GET", f"{path}?{urlencode({'limit': 1000, 'cursor': cursor})}")
        yield from page["items"]
        cursor = page["next"]


def prefix(tenant: str) -> str:
    """With a hyphen in a name, the apps of `acme-eu` would be among those of `acme`."""
    if not re.fullmatch("[a-z0-9]{1,20}", tenant):
        sys.exit("A tenant's name has up to 20 small letters and digits.")
    return f"{tenant}-"


def signup(tenant: str) -> None:
    """Prints the secret for the tenant's own CI."""
    token = {"name": f"{tenant}-ci", "role": "publish", "apps": [prefix(tenant) + "*"], "tenant": tenant}
    print(call("POST", "/tokens", token)["secret"])


def log_token(tenant: str) -> None:
    """Prints a secret with which the tenant's browser can follow logs for a while."""
    token = {"name": f"{tenant}-{uuid.uuid4()}", "role": "read", "apps": [prefix(tenant) + "*"], "expires_in": "15m"}
    print(call("POST", "/tokens", token | {"tenant": tenant})["secret"])


def publish(tenant: str, app: str, revision: str, user: str) -> None:
    request = {"revision": revision, "tenant": tenant, "on_behalf_of": user, "if_busy": "queue"}
    print(call("POST", f"/apps/{prefix(tenant)}{quote(app, safe='')}/publish", request, key=str(uuid.uuid4()))["id"])


def database() -> sqlite3.Connection:
    db = sqlite3.connect("platform.db")
    db.executescript(SCHEMA)
    return db


def store(db: sqlite3.Connection, deployment: Json) -> None:
    db.execute(
        "REPLACE INTO deployments VALUES (:id, :tenant, :app, :revision, :status, :on_behalf_of, :created_at)",
        deployment,
    )


def read_everything(db: sqlite3.Connection) -> str:
    """The cursor is taken first, so that whatever changes meanwhile comes again as an event."""
    cursor: str = call("GET", "/events?since=0s")["next"]
    db.execute("DELETE FROM deployments")
    for app in items("/apps"):
        try:
            for deployment in items(f"/apps/{app['app']}/deployments"):
                store(db, deployment)
        except Refused as refusal:
            if refusal.code != "not_found":
                raise
    return cursor


def read_on(db: sqlite3.Connection, cursor: str) -> str:
    query = urlencode({"cursor": cursor, "type": "deployment.*,app.deleted", "wait": "30s", "limit": 1000})
    try:
        page = call("GET", f"/events?{query}")
    except Refused as refusal:
        if refusal.code != "cursor_expired":
            raise
        return read_everything(db)
    for event in page["items"]:
        if event["type"] == "app.deleted":
            db.execute("DELETE FROM deployments WHERE app = ?", [event["app"]])
        else:
            store(db, event["data"])
    return str(page["next"])


def follow() -> None:
    db = database()
    while True:
        # The rows and the cursor change in one transaction, so a crash neither skips nor repeats an event.
        with db:
            stored = db.execute("SELECT cursor FROM feed").fetchone()
            cursor = read_on(db, stored[0]) if stored else read_everything(db)
            db.execute("REPLACE INTO feed VALUES (1, ?)", [cursor])


def list_deployments(tenant: str) -> None:
    query = "SELECT app, revision, status, user FROM deployments WHERE tenant = ? ORDER BY app, created_at"
    for row in database().execute(query, [tenant]):
        print(*(value or "-" for value in row))


COMMANDS: dict[str, Callable[..., None]] = {
    "signup": signup,
    "publish": publish,
    "log-token": log_token,
    "follow": follow,
    "list": list_deployments,
}

if __name__ == "__main__":
    command = COMMANDS.get(sys.argv[1] if len(sys.argv) > 1 else "")
    if command is None or command.__code__.co_argcount != len(sys.argv) - 2:
        sys.exit(__doc__)
    try:
        command(*sys.argv[2:])
    except Refused as refusal:
        sys.exit(str(refusal))
