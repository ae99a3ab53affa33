# docs/platforms.md has the options that a container needs in order to create sandboxes.
FROM rust:1-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source --root /built

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates chromium-headless-shell fontconfig fonts-liberation fonts-noto-cjk \
        fonts-noto-color-emoji git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home reader
COPY --from=build /built/bin/fumehood /usr/local/bin/
USER reader
WORKDIR /home/reader
ENTRYPOINT ["fumehood"]
CMD ["doctor"]
