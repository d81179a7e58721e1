# podman build --tag ganger .    (or: docker build --file Containerfile --tag ganger .)
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY examples/systemd examples/systemd
RUN cargo build --locked --release --package ganger

FROM docker.io/library/debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/ganger /usr/local/bin/ganger
USER 65532:65532
ENTRYPOINT ["ganger"]
