# One image for every process. From the repository's root: docker build -f deploy/Dockerfile -t callisto .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv

ENV UV_PROJECT_ENVIRONMENT=/opt/callisto/venv \
    UV_NO_CACHE=1 \
    PATH=/opt/callisto/venv/bin:$PATH \
    PYTHONPATH=/opt/callisto/modules \
    DAGSTER_HOME=/opt/dagster/dagster_home \
    CALLISTO_CONFIG=/etc/callisto/callisto.toml \
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true

WORKDIR /opt/callisto/source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-dev --all-extras --no-install-project
COPY callisto_dagster callisto_dagster
# Dagster's libraries share one version number, which pins the core's.
RUN uv sync --frozen --no-dev --all-extras --no-editable \
    && uv pip install --python "$UV_PROJECT_ENVIRONMENT" \
        "dagster-k8s==$(python -c 'import dagster_postgres; print(dagster_postgres.__version__)')"

COPY deploy/dagster_celery_config.py deploy/kubernetes_definitions.py /opt/callisto/modules/
COPY deploy/dagster.yaml workspace.yaml $DAGSTER_HOME/
RUN useradd --create-home --uid 1000 callisto \
    && install -d -o callisto /home/callisto/.callisto \
    && chown -R callisto "$DAGSTER_HOME"

USER 1000
WORKDIR $DAGSTER_HOME
CMD ["callisto", "--help"]
