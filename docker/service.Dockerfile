# The image of the five services, from a built checkout or an installed package:
#   docker build -t qi-service -f docker/service.Dockerfile .
# Commands run in the executor's container, so give BASE the tools that your project needs.
ARG BASE=node:22-bookworm
FROM $BASE

RUN command -v bwrap && command -v git && command -v socat || { \
      apt-get update && \
      apt-get install -y --no-install-recommends bubblewrap ca-certificates git socat && \
      rm -rf /var/lib/apt/lists/*; }

WORKDIR /opt/qi
COPY package.json ./
# Only the packages with native parts are outside the bundle.
RUN [ -d node_modules ] || { npm pkg delete scripts devDependencies && npm install --no-audit --no-fund; }
COPY dist dist
COPY docker/start-service.sh ./

ENV QI_HOME=/var/lib/qi HOME=/tmp
ENTRYPOINT ["sh", "/opt/qi/start-service.sh"]
