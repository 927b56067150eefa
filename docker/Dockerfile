# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t gpuscreen:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpuscreen:cuda .

# Debian drops a version once it has a security fix, so none is pinned.
# hadolint global ignore=DL3008
ARG BASE=debian:trixie-slim

FROM $BASE AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS source
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/gpuscreen
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY gpuscreen gpuscreen
COPY api/gpuscreen_api api/gpuscreen_api
COPY docker/healthcheck.py /opt/gpuscreen/

FROM source AS cpu-packages
ARG EXTRAS=postgres
RUN --mount=type=cache,target=/root/.cache/pip /opt/gpuscreen/bin/pip install ".[$EXTRAS]"
# Into the package, for nodes with this machine's model of processor. Others compile on first use.
RUN /opt/gpuscreen/bin/gpuscreen compile

FROM source AS cuda-packages
ARG EXTRAS=postgres
# 12 needs NVIDIA driver 525 or later. 13 needs 580, and a GPU newer than V100.
ARG CUDA=12
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/gpuscreen/bin/pip install ".[cuda$CUDA,$EXTRAS]"
RUN /opt/gpuscreen/bin/gpuscreen compile

FROM python AS runtime
LABEL org.opencontainers.image.title="gpuscreen" \
      org.opencontainers.image.description="Exact, fast correlation screening" \
      org.opencontainers.image.licenses="MIT"
# Group 0 is what `docker run --user UID` gives, so any user can write to a new volume.
RUN useradd --uid 10001 --gid 0 --home-dir /cache --no-create-home gpuscreen \
    && install --directory --owner 10001 --group 0 --mode 770 /data /cache
# Kernels that the image lacks are cached under HOME, which Apptainer makes the user's own.
ENV HOME=/cache \
    PATH=/opt/gpuscreen/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    GPUSCREEN_DATA_DIR=/data \
    GPUSCREEN_HOST=0.0.0.0 \
    GPUSCREEN_PORT=8000
VOLUME ["/data", "/cache"]
EXPOSE 8000
# The first start on another model of processor compiles the kernels.
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["python", "/opt/gpuscreen/healthcheck.py"]
ENTRYPOINT ["gpuscreen"]
CMD ["serve"]

FROM runtime AS cuda
# Triton compiles its launcher when it first runs. CUDA's libraries come as Python packages.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libpython3-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-packages /opt/gpuscreen /opt/gpuscreen
USER 10001

FROM runtime AS cpu
COPY --from=cpu-packages /opt/gpuscreen /opt/gpuscreen
USER 10001
