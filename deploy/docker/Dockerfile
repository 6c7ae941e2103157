# The images of docker-compose.yml: the targets `postgres`, `server` and `worker`. BASE_IMAGE is any Debian or Ubuntu.
ARG BASE_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-bookworm

FROM ${BASE_IMAGE} AS postgres
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends postgresql && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin \
    && install -d -o postgres -m 700 /data && install -d -o postgres -m 755 /socket
COPY deploy/docker/start-postgres /usr/local/bin/
USER postgres
STOPSIGNAL SIGINT
CMD ["start-postgres"]

FROM ${RUST_IMAGE} AS build
# A samebits binary inside the build context, to use instead of compiling one.
ARG PREBUILT=
WORKDIR /source
COPY . .
RUN if [ -n "$PREBUILT" ]; then install "$PREBUILT" /samebits; \
    else cargo build --release --locked && install target/release/samebits /samebits && rm -rf target; fi

FROM ${BASE_IMAGE} AS server
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 samebits && install -d -o samebits -m 700 /data /tokens
COPY --from=build /samebits /usr/local/bin/
USER samebits
CMD ["samebits", "server"]

FROM ${BASE_IMAGE} AS worker
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
    bubblewrap ca-certificates git git-lfs iproute2 libc6-dev locales make slirp4netns tzdata xz-utils && rm -rf /var/lib/apt/lists/*
# The Debian packages that make this worker's toolchain.
ARG TOOLCHAIN="gcc g++"
RUN apt-get update && apt-get install -y --no-install-recommends $TOOLCHAIN && rm -rf /var/lib/apt/lists/*
COPY --from=build /samebits /usr/local/bin/
CMD ["samebits", "worker"]
