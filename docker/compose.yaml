# The five services in five containers, over mutual TLS. `qi services deploy DIR` makes the
# certificates and the variables that this file needs, and prints the command that starts it.
name: qi

x-service: &service
  image: ${QI_IMAGE:-qi-service}
  user: ${QI_UID:?run qi services deploy first}:${QI_GID}
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  tmpfs: [/tmp]
  networks: [inside]

# A Session's directory holds its log, journal and artifacts, so three services share this.
x-state: &state { type: bind, source: "${QI_DEPLOYMENT}/state", target: /var/lib/qi }

services:
  kernel:
    <<: *service
    command: [kernel]
    volumes:
      - *state
      - { type: bind, source: "${QI_DEPLOYMENT}/identities/kernel", target: /var/lib/qi/deployment, read_only: true }

  broker:
    <<: *service
    command: [broker]
    tmpfs: [/tmp, "/var/lib/qi:mode=1777"]
    volumes:
      - { type: bind, source: "${QI_DEPLOYMENT}/identities/broker", target: /var/lib/qi/deployment, read_only: true }

  journal:
    <<: *service
    command: [journal]
    volumes:
      - *state
      - { type: bind, source: "${QI_DEPLOYMENT}/identities/journal", target: /var/lib/qi/deployment, read_only: true }

  executor:
    <<: *service
    command: [executor]
    # bubblewrap makes namespaces and mounts a /proc of its own, which Docker's defaults forbid.
    # Root needs SETFCAP to map itself into one. The commands inside have no capability.
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    cap_add: [SETFCAP]
    volumes:
      - *state
      - { type: bind, source: "${QI_DEPLOYMENT}/identities/executor", target: /var/lib/qi/deployment, read_only: true }
      - { type: bind, source: "${QI_WORKSPACE}", target: "${QI_WORKSPACE}" }

  # The only container with a route out, and so the only one whose ports can be published. It passes
  # the client's connections on to the other four, still encrypted.
  model-gateway:
    <<: *service
    command: [model-gateway]
    networks: [inside, outside]
    ports: ["127.0.0.1:${QI_PORTS}:7401-7405"]
    volumes:
      - { type: bind, source: "${QI_DEPLOYMENT}/keys", target: /var/lib/qi }
      - {
          type: bind,
          source: "${QI_DEPLOYMENT}/identities/model-gateway",
          target: /var/lib/qi/deployment,
          read_only: true,
        }

networks:
  inside:
    internal: true
    # The host gets no address on this network, so its own servers are out of reach too.
    driver_opts: { com.docker.network.bridge.inhibit_ipv4: "true" }
  outside: {}
