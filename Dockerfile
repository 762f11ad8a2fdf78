# The server with the bundled model, and without torch. docs/deploying.md says how to run it.
FROM python:3.12-slim AS build
WORKDIR /source
COPY README.md pyproject.toml setup.cfg LICENSE* NOTICE* ./
COPY sinai_spans sinai_spans
RUN python -m venv /opt/sinai-spans && /opt/sinai-spans/bin/pip install --no-cache-dir ".[serve]"

FROM python:3.12-slim
COPY --from=build /opt/sinai-spans /opt/sinai-spans
# The user gets a home, since a model from the Hub is kept in ~/.cache.
RUN install -d -o 65534 -g 65534 /home/sinai-spans /home/sinai-spans/.cache
ENV PATH=/opt/sinai-spans/bin:$PATH HOME=/home/sinai-spans
USER 65534:65534
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["sinai-spans", "serve", "--host", "0.0.0.0", "--port", "8000"]
