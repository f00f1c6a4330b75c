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

# A higher sequence alone proves nothing: it can be a mistake, or come from another branch. And a publish with none,
# such as a rollback, can supersede this one too. So the deployment that won must be of a commit that holds this one.
replaced_by_newer() {
    local highest revision
    highest=$(soloist status "$1" --json | jq .sequence)
    revision=$(soloist history "$1" --json --limit 1000 | jq -r --argjson ours "$result" --argjson highest "$highest" \
        'first(.items[] | select(if $ours.replaced_by then .id == $ours.replaced_by else .sequence == $highest end)).revision')
    [[ $revision =~ ^[0-9a-f]{7,64}$ ]] || return 1
    git cat-file -e "$revision" 2>/dev/null || git fetch --quiet origin "$revision" || return 1
    git merge-base --is-ancestor HEAD "$revision"
}
outcome=$(jq -r '.code // .status' <<<"$result")
if [[ $outcome == succeeded ]]; then
    echo "Published."
elif [[ $outcome == stale_sequence || $outcome == superseded ]] && replaced_by_newer "$1"; then
    echo "Not published: a newer commit took its place."
else
    echo "$result" >&2
    exit "$status"
fi
