# Postgres, the server and two workers. Tokens are made on the first start, and Postgres has no port.
# Sign in with the link from: docker compose exec server samebits token link

x-build: &build
  context: .
  dockerfile: deploy/docker/Dockerfile

x-build-arguments: &build-arguments
  BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
  RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-bookworm}
  PREBUILT: ${PREBUILT:-}

x-worker: &worker
  init: true
  stop_grace_period: 310s
  restart: unless-stopped
  depends_on:
    server: { condition: service_healthy }
  environment:
    SAMEBITS_URL: http://server:7878
    SAMEBITS_TOKEN_FILE: /tokens/worker
    SAMEBITS_WORKER_DATA: /data
  volumes: ["tokens:/tokens:ro", "/data"]
  # The worker needs these to make each build's sandbox. The build itself runs as another user, with no capability.
  cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
  security_opt: ["seccomp=unconfined", "apparmor=unconfined"]
  devices: ["/dev/net/tun"]

services:
  postgres:
    build: { <<: *build, target: postgres, args: *build-arguments }
    restart: unless-stopped
    network_mode: none
    volumes: ["postgres:/data", "socket:/socket"]
    healthcheck:
      test: [CMD, pg_isready, --host, /socket, --username, samebits, --dbname, postgres]
      interval: 2s
      retries: 60

  server:
    build: { <<: *build, target: server, args: *build-arguments }
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    ports: ["${SAMEBITS_ADDRESS:-127.0.0.1}:${SAMEBITS_PORT:-7878}:7878"]
    environment:
      DATABASE_URL: postgres:///postgres?host=/socket&user=samebits
      SAMEBITS_DATA: /data
      SAMEBITS_LISTEN: 0.0.0.0:7878
      SAMEBITS_PUBLIC_URL: ${SAMEBITS_PUBLIC_URL:-http://localhost:7878}
      SAMEBITS_WEBHOOK_ALLOW: ${SAMEBITS_WEBHOOK_ALLOW:-}
      SAMEBITS_WORKER_TOKEN_FILE: /tokens/worker
      # For commands that are run inside this container.
      SAMEBITS_URL: http://localhost:7878
      SAMEBITS_TOKEN_FILE: /data/admin-token
    volumes: ["server:/data", "socket:/socket", "tokens:/tokens"]
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, samebits, team, list]
      interval: 3s
      retries: 40

  worker-gcc:
    <<: *worker
    hostname: worker-gcc
    build: { <<: *build, target: worker, args: { <<: *build-arguments, TOOLCHAIN: gcc g++ } }

  worker-clang:
    <<: *worker
    hostname: worker-clang
    build: { <<: *build, target: worker, args: { <<: *build-arguments, TOOLCHAIN: clang binutils } }

volumes:
  postgres:
  server:
  socket:
  tokens:
