# Put access.json, cert.pem and key.pem in /etc/tq, readable by the user 65532.
# Then: docker compose up --build --detach
# `docker compose kill --signal HUP` reads those three files again.
name: tq
services:
  cache:
    build:
      context: ../..
      dockerfile: deploy/server/Dockerfile
    command:
      - --size=100GiB
      - --auth=/etc/tq/access.json
      - --tls-cert=/etc/tq/cert.pem
      - --tls-key=/etc/tq/key.pem
      - --metrics-listen=:9093
      - --json
    ports:
      - "9092:9092"
      - "127.0.0.1:9093:9093"
    volumes:
      - store:/data
      - /etc/tq:/etc/tq:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s
volumes:
  store:
