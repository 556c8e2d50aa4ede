#!/bin/sh
# Starts the service that is named. Beside the gateway, one port for each service leads in from the host.
set -eu
if [ "$1" = model-gateway ]; then
  port=7401
  for service in kernel broker executor journal model-gateway; do
    socat "TCP-LISTEN:$port,fork,reuseaddr,nodelay" "TCP:$service:7400,nodelay" &
    port=$((port + 1))
  done
fi
exec node "/opt/qi/dist/$1.cjs"
