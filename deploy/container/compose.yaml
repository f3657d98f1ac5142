# A first try: two replicas, MinIO and Valkey, reachable from this host only.
#
#   export FARM_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f deploy/container/compose.yaml up --build --detach
#   docker compose -f deploy/container/compose.yaml exec -T first archctl token create me --role build >client.toml
name: archd

x-replica: &replica
  build: {context: ../.., dockerfile: deploy/container/Dockerfile}
  command: ["--s3=http://minio:9000/archd", "--advertise=127.0.0.1:7433,127.0.0.1:7443"]
  environment:
    AWS_ACCESS_KEY_ID: archd
    AWS_SECRET_ACCESS_KEY: ${FARM_PASSWORD:?}
    ARCHD_REDIS: redis://:${FARM_PASSWORD:?}@valkey
  depends_on: [minio, valkey]
  restart: on-failure  # Until the bucket answers.

services:
  first:
    <<: *replica
    ports: ["127.0.0.1:7433:7433"]
  second:
    <<: *replica
    ports: ["127.0.0.1:7443:7433"]
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, "mkdir -p /data/archd && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: archd
      MINIO_ROOT_PASSWORD: ${FARM_PASSWORD:?}
    volumes: ["bucket:/data"]
  valkey:
    image: valkey/valkey:8
    command: [valkey-server, --save, "", --requirepass, "${FARM_PASSWORD:?}"]

volumes:
  bucket:
