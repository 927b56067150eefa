# The service on this machine's GPUs. From the repository's root:
#   docker compose -f docker/compose.yaml up --build --detach --wait
# Add -f docker/compose.cpu.yaml to do without a GPU, or -f docker/compose.postgres.yaml.
name: gpuscreen

services:
  gpuscreen:
    image: gpuscreen:cuda
    pull_policy: build # The name must never be looked up in a public registry.
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
      args:
        CUDA: ${CUDA:-12}
    env_file:
      - path: gpuscreen.env # GPUSCREEN_* settings
        required: false
    ports:
      # Loopback, for a reverse proxy. A port that Docker publishes passes the host's firewall.
      - ${LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - data:/data
      - cache:/cache
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
    init: true
    restart: unless-stopped
    stop_grace_period: 40s # longer than GPUSCREEN_SHUTDOWN_SECONDS
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local # It rotates, and the default does not.

volumes:
  data:
  cache:
