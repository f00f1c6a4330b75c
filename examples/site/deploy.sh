#!/usr/bin/env bash
# Releases the static site apps/APP. Point a web server at public/: public/SLUG is a link to a
# finished release, and one rename switches it, so a visitor never sees half of one.
set -euo pipefail

source=apps/$SOLOIST_APP
releases=releases/$SOLOIST_APP
release=$releases/$SOLOIST_FENCE-$SOLOIST_DEPLOYMENT
revision=${SOLOIST_REVISION:-latest}
step() { echo "$*" && sleep "${SOLOIST_PARAM_PAUSE:-0.5}"; } # Slow enough to watch.

if [[ ! -f $source/index.html ]]; then
    echo "There is no $source/index.html. Add it, and publish again." >&2
    exit 1
fi
mkdir -p "$releases" public
trap '[[ public/$SOLOIST_SLUG -ef $release ]] || rm -rf "$release"' EXIT

step "Copying $source"
cp -R "$source" "$release"
step "Stamping revision $revision"
printf '%s\n' "$revision" >"$release/revision.txt"
step "Compressing"
find "$release" -type f \( -name '*.html' -o -name '*.css' -o -name '*.js' \) -exec gzip --keep --force {} +

step "Switching $SOLOIST_SLUG"
ln -sfn "../$release" "$releases/link"
mv -T "$releases/link" "public/$SOLOIST_SLUG"

# After a rename the old name goes. Of the releases, the newest three stay.
find public -maxdepth 1 -lname "../$releases/*" ! -name "$SOLOIST_SLUG" -delete
find "$releases" -mindepth 1 -maxdepth 1 -printf '%T@ %p\n' | sort -rn | tail -n +4 | cut -d' ' -f2- | xargs -r rm -rf
echo "file://$PWD/public/$SOLOIST_SLUG/index.html" >"$SOLOIST_URL_FILE"
