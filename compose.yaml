# Two replicas on ports 7654 and 7655, with PostgreSQL and Redis. They publish the example site.
#   export SOLOIST_TOKEN=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24)
#   docker compose up --build
x-replica: &replica
  # With no `image`, each service tags its own build.
  build: .
  restart: unless-stopped
  stop_grace_period: 6m
  depends_on:
    postgres: { condition: service_healthy }
  environment:
    SOLOIST_DATABASE_URL: postgres://soloist:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/soloist
    SOLOIST_REDIS_URL: redis://redis
    SOLOIST_TOKENS: '[{ name = "admin", role = "admin" }]'
    SOLOIST_TOKENS_ADMIN_SECRET: ${SOLOIST_TOKEN:?set SOLOIST_TOKEN}
    SOLOIST_PUBLISH_COMMAND: '["./deploy.sh"]'
  volumes:
    - site:/etc/soloist
    - ./examples/site/deploy.sh:/etc/soloist/deploy.sh:ro
    - ./examples/site/apps:/etc/soloist/apps:ro

services:
  one:
    <<: *replica
    ports: ["127.0.0.1:7654:7654"]
  two:
    <<: *replica
    ports: ["127.0.0.1:7655:7654"]
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: soloist
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=soloist"]
      interval: 2s
      retries: 30
  redis:
    image: redis:8
    restart: unless-stopped

volumes:
  postgres:
  site:
