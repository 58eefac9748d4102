# From the repository's root: docker build --file docker/Dockerfile --tag streamctx:local .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README* ./
COPY streamctx streamctx
RUN python -m venv --without-pip /opt/streamctx \
    && python -m pip --python /opt/streamctx/bin/python install --no-cache-dir --constraint constraints.txt \
        '.[confluent,msk,registry]'
COPY docker/healthcheck.py /opt/streamctx/
# The package must be readable by another user, whatever the checkout's umask.
RUN chmod -R a+rX /opt/streamctx

FROM python:3.11-slim-bookworm
COPY --from=build /opt/streamctx /opt/streamctx
RUN useradd --uid 10001 --user-group --no-log-init --home-dir /data --shell /usr/sbin/nologin streamctx \
    && install --directory --owner streamctx --group streamctx /data
USER 10001:10001
WORKDIR /data
ENV PATH=/opt/streamctx/bin:$PATH \
    STREAMCTX_LISTEN=0.0.0.0:8470 \
    STREAMCTX_DATA_DIR=/data \
    STREAMCTX_KAFKA_CLIENT=confluent
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "/opt/streamctx/healthcheck.py"]
ENTRYPOINT ["streamctx"]
CMD ["run"]
