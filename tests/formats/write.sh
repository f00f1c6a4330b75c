#!/usr/bin/env bash
# Has a released program store every kind of row, with work pending, and saves what it stored and what it showed:
#   scripts/with-postgres tests/formats/write.sh PROGRAM tests/formats/1
set -euo pipefail
program=$(realpath "$1")
output=$(realpath "$2")
cd "$(mktemp -d)"
export SOLOIST_URL=http://127.0.0.1:17654 SOLOIST_DATABASE_URL=$DATABASE_URL
cat >soloist.toml <<'TOML'
listen = "127.0.0.1:17654"
data_dir = "data"
replica_name = "writer"
sinks = [{ name = "log", kind = "log" }, { name = "ops", kind = "webhook", url = "http://127.0.0.1:17655", min_severity = "P1" }]
jobs = [
    { name = "meter", every = "1h", catch_up = true, command = ["sleep", "600"] },
    { name = "tidy", every = "1h", command = ["echo", "tidied"] },
]
[publish]
command = ["sh", "-c", "eval \"$SOLOIST_PARAM_RUN\""]
max_builds = 1
TOML
"$program" serve 2>log &
server=$!
trap 'kill -KILL $server' EXIT
soloist() { "$program" "$@" >/dev/null 2>&1; }
until soloist ready; do sleep 0.1; done

soloist publish shop --revision v1 --sequence 1 --param 'run=echo one; echo é' --idempotency-key first
# shellcheck disable=SC2016
soloist publish shop --revision v2 --slug store --param 'run=seq 500; echo https://store.example.com >$SOLOIST_URL_FILE'
soloist rollback shop
soloist publish shop --revision v3 --param 'run=echo broken; false' || true
soloist publish blog --param 'run=echo begun; sleep 600' --no-wait
soloist publish blog --revision superseded --queue --no-wait
soloist publish blog --revision next --param 'run=echo next' --queue --no-wait
soloist publish docs --revision cancelled --no-wait
soloist cancel docs
soloist freeze docs --reason "An audit"
soloist publish wiki --revision waiting --no-wait
for _ in 1 2 3; do soloist alert raise low_credits --subject acme --message "7 credits left"; done
soloist alert raise disk_full --severity P1
soloist alert resolve disk_full
curl -fsS "$SOLOIST_URL/api/v2/alerts" -d '[{"labels": {"alertname": "Down", "host": "a"}, "startsAt": "2026-01-01T00:00:00Z"}]'
soloist job pause tidy --reason "Not now"
soloist workspace put one --sandbox s1 --state paused
sleep 2

paths=(apps apps/{shop,blog,docs,wiki}/deployments alerts jobs/{meter,tidy}/runs workspaces)
for id in $(psql "$DATABASE_URL" -Atc 'SELECT id FROM soloist.deployments'); do paths+=("deployments/$id/log"); done
# With the sink paused, nothing changes between the reads and the dump.
psql "$DATABASE_URL" -qc "INSERT INTO soloist.sink_pauses VALUES ('ops', now() + interval '1 minute')"
sleep 1
for path in "${paths[@]}"; do
    curl -fsS "$SOLOIST_URL/v1/$path" | jq --raw-input --slurp --arg path "/v1/$path" '{($path): (fromjson? // .)}'
done | jq --slurp --compact-output 'add' >"$output/shown.json"
pg_dump --schema=soloist --no-owner --inserts "$DATABASE_URL" | grep -v '^\\\|^--$' | cat -s >"$output/dump.sql"
