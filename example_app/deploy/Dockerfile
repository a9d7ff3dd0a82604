# From the repository's root: docker build -f example_app/deploy/Dockerfile -t orders:0.1.0 .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE requirements/dev.txt ./
COPY fastapi_zeebe fastapi_zeebe
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir "pip>=25.1" \
    && /opt/venv/bin/pip install --no-cache-dir --constraint dev.txt --group example ".[sql]" asyncpg

FROM python:3.13-slim
COPY --from=build /opt/venv /opt/venv
WORKDIR /service
COPY example_app example_app
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8000
# No shell, so that SIGTERM reaches uvicorn. One process, so that the probes and the metrics speak for the whole pod.
CMD ["uvicorn", "example_app.main:app", "--host=0.0.0.0", "--port=8000", "--timeout-graceful-shutdown=10"]
