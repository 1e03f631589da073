# From the project's root: docker build --file deploy/Dockerfile --tag t4node .
FROM python:3.12 AS build
# Installed from the last commit, so that a lane's artifact can name it.
COPY .git /src/.git
# hadolint ignore=DL3013
RUN python -m venv /opt/t4node && /opt/t4node/bin/pip install --no-cache-dir git+file:///src

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home t4node && install --directory --owner t4node /data
COPY --from=build /opt/t4node /opt/t4node
# The default data directory becomes /data/t4node. A lane's state stays temporary, which T4NODE_DATADIR would end.
ENV PATH=/opt/t4node/bin:$PATH XDG_DATA_HOME=/data T4NODE_RPCPORT=48332 T4NODE_IN_IMAGE=1
USER 10001
VOLUME /data
HEALTHCHECK --interval=30s --timeout=25s --start-period=2m --retries=4 \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['T4NODE_RPCPORT'])); c.request('GET', '/metrics'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["t4node"]
CMD ["run"]
