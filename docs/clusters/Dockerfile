# From the repository's root: docker build -f docs/clusters/Dockerfile -t IMAGE .
# For NVIDIA GPUs, add --build-arg EXTRAS=cuda,gcs
FROM python:3.11-slim
ARG EXTRAS=tpu
WORKDIR /compgen
COPY pyproject.toml setup.py constraints.txt README.md LICENSE ./
COPY compgen compgen
COPY gin gin
COPY launch launch
COPY tasks tasks
RUN pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"
WORKDIR /runs
ENTRYPOINT ["cgen"]
