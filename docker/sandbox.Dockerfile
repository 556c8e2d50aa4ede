# Everyday tools for `qi run --sandbox docker`:
#   docker build -t qi-sandbox - < docker/sandbox.Dockerfile
# Qi needs nothing from an image but a POSIX sh, so your project's own does as well.
ARG BASE=node:22-bookworm-slim
FROM $BASE

RUN apt-get update && \
    apt-get install -y --no-install-recommends \
      build-essential ca-certificates curl file git jq patch procps python-is-python3 python3 python3-pip \
      python3-pytest python3-venv ripgrep sqlite3 unzip xz-utils && \
    rm -rf /var/lib/apt/lists/*

ENV LANG=C.UTF-8
