# The approval command, under a user of its own. From the project's root: docker build --file deploy/Dockerfile .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/approval-cli --root /usr/local

FROM debian:bookworm-slim
# curl is for the health check, and nano for `policy edit`. Debian keeps only the newest version of each.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nano \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-log-init --home-dir /var/lib/approval approval \
    && install -d -m 700 -o approval -g approval /var/lib/approval /var/lib/approval/work
COPY --from=build /usr/local/bin/approval /usr/local/bin/approval

USER 10001:10001
ENV HOME=/var/lib/approval EDITOR=nano
# The workspace with its vault, and beside it the witness.
VOLUME /var/lib/approval
WORKDIR /var/lib/approval/work
EXPOSE 4680 4681
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:4681/v1/health"]
# Standard output holds a login link, which must stay out of the container's log.
CMD ["sh", "-c", "exec approval serve --agent-bind 0.0.0.0 --web-bind 0.0.0.0 --web-url \"https://${INBOX_HOST:?}\" >/dev/null"]
