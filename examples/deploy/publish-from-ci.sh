#!/usr/bin/env bash
# Publishes the checked-out commit from CI. Pipelines may finish in any order: the newest commit goes live.
# Needs SOLOIST_URL, SOLOIST_TOKEN, jq, and the branch's whole history (on GitHub Actions, fetch-depth: 0).
set -euo pipefail

if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
    echo "A shallow clone cannot count its commits. Fetch the whole history." >&2
    exit 1
fi
status=0
result=$(soloist publish "$1" --queue --json --revision "$(git rev-parse HEAD)" --sequence "$(git rev-list --count HEAD)") || status=$?

case $(jq -r '.code // .status' <<<"$result") in
succeeded) echo "Published." ;;
superseded | stale_sequence) echo "Not published: a newer commit took its place." ;;
*) echo "$result" >&2 && exit "$status" ;;
esac
