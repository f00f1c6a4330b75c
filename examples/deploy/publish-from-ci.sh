#!/usr/bin/env bash
# Publishes the checked-out commit from CI. Pipelines may finish in any order: the newest commit goes live.
# Needs SOLOIST_URL, SOLOIST_TOKEN, jq, and the branch's whole history (on GitHub Actions, fetch-depth: 0).
set -euo pipefail

if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
    echo "A shallow clone cannot count its commits. Fetch the whole history." >&2
    exit 1
fi
sequence=$(git rev-list --count HEAD)
status=0
result=$(soloist publish "$1" --queue --json --revision "$(git rev-parse HEAD)" --sequence "$sequence") || status=$?

# A publish with no sequence, such as a rollback, can supersede this one too.
replaced_by_newer() {
    soloist history "$1" --json --limit 1000 | jq -e --argjson ours "$result" \
        'any(.items[]; .id == $ours.replaced_by and .sequence >= $ours.sequence)' >/dev/null
}
outcome=$(jq -r '.code // .status' <<<"$result")
if [[ $outcome == succeeded ]]; then
    echo "Published."
elif [[ $outcome == stale_sequence ]] || { [[ $outcome == superseded ]] && replaced_by_newer "$1"; }; then
    echo "Not published: a newer commit took its place."
else
    echo "$result" >&2
    exit "$status"
fi
