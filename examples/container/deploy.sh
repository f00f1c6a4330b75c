#!/usr/bin/env bash
# Builds apps/APP/Dockerfile, starts it, checks its health, switches the proxy to it, and only then
# retires the old container. Until the switch, any failure leaves the live release untouched.
# The app listens on $PORT and answers 200 at /. Needs podman (or ENGINE=docker), curl and socat.
set -euo pipefail

engine=${ENGINE:-podman}
name=soloist-$SOLOIST_DEPLOYMENT
label=soloist.app=$SOLOIST_APP
proxy() { echo "$*" | socat - UNIX-CONNECT:run/proxy.sock; }
route() { proxy "show map run/routes" | awk -v slug="$SOLOIST_SLUG" '$2 == slug { print $3 }'; }
retire() { { "$engine" rm --force "$@"; "$engine" rmi "$@"; } >/dev/null 2>&1 || true; }
trap '[[ -n ${port:-} && $(route) == "$port" ]] || retire "$name"' EXIT

proxy "show info" >/dev/null || { echo "The proxy is not running. Start ./proxy.sh." && exit 1; }
"$engine" build --tag "$name" --build-arg "REVISION=$SOLOIST_REVISION" ${BASE_IMAGE:+--build-arg "BASE_IMAGE=$BASE_IMAGE"} "apps/$SOLOIST_APP"
# In a session of its own, or the container would end with this script's process group.
setsid --wait "$engine" run --detach --name "$name" --label "$label" --env PORT=8080 --publish 127.0.0.1::8080 "$name" >/dev/null
port=$("$engine" port "$name" 8080/tcp | cut -d: -f2)

echo "Checking the health of $name"
curl --silent --show-error --fail --noproxy '*' --max-time 5 --retry "${HEALTH_SECONDS:-30}" --retry-delay 1 --retry-all-errors \
    --output /dev/null "http://127.0.0.1:$port/"

echo "Switching $SOLOIST_SLUG to port $port"
trap '' TERM # From here on a cancel is too late.
exec 9>run/lock
flock 9
if (($(cat "run/fence-$SOLOIST_APP" 2>/dev/null || echo 0) > SOLOIST_FENCE)); then
    echo "A later build has gone live." && exit 1
fi
echo "$SOLOIST_FENCE" >"run/fence-$SOLOIST_APP"
if [[ -n $(route) ]]; then verb="set"; else verb="add"; fi
proxy "$verb map run/routes $SOLOIST_SLUG $port" >/dev/null
old_slug=$(cat "run/slug-$SOLOIST_APP" 2>/dev/null || echo "$SOLOIST_SLUG")
[[ $old_slug == "$SOLOIST_SLUG" ]] || proxy "del map run/routes $old_slug" >/dev/null
echo "$SOLOIST_SLUG" >"run/slug-$SOLOIST_APP"
proxy "show map run/routes" | awk 'NF { print $2, $3 }' >run/routes.new
mv run/routes.new run/routes
mapfile -t old < <("$engine" ps --all --filter "label=$label" --format '{{.Names}}' | grep -vx "$name")
exec 9>&-
echo "http://$SOLOIST_SLUG.localhost:8080/" >"$SOLOIST_URL_FILE"

if ((${#old[@]})); then
    echo "Retiring ${old[*]} once its requests have ended"
    sleep "${DRAIN_SECONDS:-5}"
    retire "${old[@]}"
fi
