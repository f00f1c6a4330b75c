# Save as .github/workflows/deploy.yml. Set the variables SOLOIST_URL and SOLOIST_BINARY_URL, and the secret SOLOIST_TOKEN.
name: Deploy
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  deploy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Install soloist
        env:
          SOLOIST_BINARY_URL: ${{ vars.SOLOIST_BINARY_URL }}
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/soloist" "$SOLOIST_BINARY_URL"
          chmod +x "$RUNNER_TEMP/soloist"
      - name: Deploy
        env:
          SOLOIST_URL: ${{ vars.SOLOIST_URL }}
          SOLOIST_TOKEN: ${{ secrets.SOLOIST_TOKEN }}
        # A cancel is sent only to the step's first process, and exec makes that soloist.
        run: exec "$RUNNER_TEMP/soloist" run production --revision "$GITHUB_SHA" --queue -- ./deploy.sh
