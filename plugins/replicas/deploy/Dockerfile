# Build from the repository's root: docker build -f plugins/replicas/deploy/Dockerfile .
FROM python:3.13-slim
# For the servers that toolboxes start with npx and uvx.
RUN apt-get update && apt-get install -y --no-install-recommends nodejs npm && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv
COPY pyproject.toml README.md LICENSE /src/
COPY kota_core /src/kota_core
COPY plugins /src/plugins
RUN UV_PROJECT_ENVIRONMENT=/opt/kota uv sync --project /src --extra all --no-editable --no-cache \
    && useradd --create-home kota && install -d -o kota /home/kota/.kota
USER kota
ENV PATH=/opt/kota/bin:$PATH KOTA_HOME=/home/kota/.kota
EXPOSE 8084
CMD ["kota", "serve", "--host", "0.0.0.0"]
