# The server with its log in PostgreSQL, behind Caddy. See docs/containers.md.
name: approval

services:
  gate:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      APPROVAL_HUMAN: ${APPROVAL_HUMAN:?}
      APPROVAL_STORE: postgres://approval:${DATABASE_PASSWORD:?}@database/approval
      APPROVAL_VAULT_PASSPHRASE: ${APPROVAL_VAULT_PASSPHRASE:?}
      INBOX_HOST: ${INBOX_HOST:?}
    volumes: [gate:/var/lib/approval]
    networks: [default, database]
    depends_on:
      database: { condition: service_healthy }
    restart: unless-stopped
    # What is executing may take five minutes to finish.
    stop_grace_period: 6m
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: approval
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      # Over TCP, since the image's first start has a temporary server on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, approval]
      interval: 2s
      retries: 30
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment:
      GATE_HOST: ${GATE_HOST:?}
      INBOX_HOST: ${INBOX_HOST:?}
    ports: ["80:80", "443:443"]
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro, proxy:/data]
    restart: unless-stopped

networks:
  database: { internal: true }

volumes:
  gate:
  database:
  proxy:
