#!/usr/bin/env bash
# meter: charges one credit a window for each published app.
# check: raises low_credits for each account that has fewer than 10 credits and a published app.
# Needs soloist, psql and jq on the PATH.
set -euo pipefail
export SOLOIST_URL=${CREDITS_SOLOIST_URL:-http://127.0.0.1:7654} SOLOIST_TOKEN=${CREDITS_SOLOIST_TOKEN:-}

apps=$(soloist status --json --limit 10000000 | jq -r '.items[] | select(.live) | .app')

# Runs a statement beside the table `published`.
sql() {
    psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 \
        --set key="$SOLOIST_KEY" --set start="$SOLOIST_WINDOW_START" <<SQL
CREATE TEMPORARY TABLE published (app text);
COPY published FROM STDIN;
$apps
\\.
$1
SQL
}

case $1 in
meter)
    sql "WITH charged AS (
             INSERT INTO charges SELECT :'key', account, :'start', count(*)
             FROM account_apps JOIN published USING (app) GROUP BY account
             ON CONFLICT DO NOTHING RETURNING account, credits
         ), paid AS (
             UPDATE accounts a SET credits = a.credits - c.credits FROM charged c WHERE a.id = c.account
         )
         SELECT 'charged ' || count(*) || ' accounts' FROM charged;"
    ;;
check)
    # It raises the alert in every window. Soloist lets one a day through for each account.
    sql "SELECT credits, id FROM accounts
         WHERE credits < 10 AND id IN (SELECT account FROM account_apps JOIN published USING (app));" |
        while IFS='|' read -r credits account; do
            soloist alert raise low_credits --subject="$account" --message="$account has $credits credits left."
        done
    ;;
esac
