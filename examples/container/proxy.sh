#!/usr/bin/env bash
# Serves each app at http://SLUG.localhost:8080, or on the address in PROXY_LISTEN.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p run
touch run/routes
PROXY_LISTEN=${PROXY_LISTEN:-127.0.0.1:8080} PROXY_SOCKET=$PWD/run/proxy.sock exec /usr/sbin/haproxy -db -f haproxy.cfg
