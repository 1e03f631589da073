# t4node beside a reference Bitcoin Core; see docs/deployment.md.
# All share the host's network and listen only on its loopback, so the status page can be opened and no address
# translation slows a lane.
name: t4node

x-t4node: &t4node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  network_mode: host
  depends_on: [core]
  stop_grace_period: 5m
  environment:
    T4NODE_NETWORK: ${NETWORK:-testnet4}
    T4NODE_CONNECT: 127.0.0.1:${CORE_PORT:-48333}
    T4NODE_RPCPORT: ${RPC_PORT:-48332}

services:
  core:
    image: ${CORE_IMAGE:-bitcoin/bitcoin:29.0}
    network_mode: host
    stop_grace_period: 5m
    restart: unless-stopped
    volumes: ["core:/home/bitcoin/.bitcoin"]
    command:
      - -chain=${NETWORK:-testnet4}
      - -printtoconsole
      - -server=0
      - -listen=1
      - -natpmp=0
      - -listenonion=0
      # Without `download`, a Core that is still syncing gives out no headers.
      - -whitebind=download,noban@127.0.0.1:${CORE_PORT:-48333}

  node:
    <<: *t4node
    restart: unless-stopped
    volumes: ["node:/data"]

  lane:
    <<: *t4node
    profiles: [lane]
    healthcheck: {disable: true}
    volumes: ["${PWD}:/out"]
    working_dir: /out
    entrypoint: [t4node, lane, --out, artifacts]
    command: [baseline_5k]

volumes:
  core:
  node:
