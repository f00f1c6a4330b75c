# Add to .gitlab-ci.yml. Set the variables SOLOIST_URL, SOLOIST_BINARY_URL and, masked, SOLOIST_TOKEN.
deploy:
  stage: deploy
  image: buildpack-deps:trixie-curl
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - tools=$(mktemp -d)
    - curl --fail --silent --show-error --location --output "$tools/soloist" "$SOLOIST_BINARY_URL"
    - chmod +x "$tools/soloist"
  script:
    # With exec, a signal for the job's shell reaches soloist.
    - exec "$tools/soloist" run production --revision "$CI_COMMIT_SHA" --queue -- ./deploy.sh
