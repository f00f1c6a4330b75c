ARG BUILD_IMAGE=rust:1.100-trixie
ARG RUN_IMAGE=debian:trixie-slim

FROM $BUILD_IMAGE AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin soloist && install -s target/release/soloist /soloist

FROM $RUN_IMAGE
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates openssl tini && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home soloist && install -d -o soloist /var/lib/soloist /etc/soloist
COPY --from=build /soloist /usr/local/bin/soloist
USER 10001
WORKDIR /etc/soloist
ENV SOLOIST_LISTEN=0.0.0.0:7654 SOLOIST_DATA_DIR=/var/lib/soloist SOLOIST_LOG_FORMAT=json
EXPOSE 7654
# Alerts go out without PostgreSQL, so its outage must not get every replica dropped or restarted.
HEALTHCHECK --interval=5s --timeout=3s --start-period=10s CMD ["soloist", "ready", "--for", "alerts"]
ENTRYPOINT ["tini", "--", "soloist"]
CMD ["serve"]
