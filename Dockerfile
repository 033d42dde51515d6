# One image for the MLflow server, the Dask scheduler and workers, the training job and the model server,
# so that they all run the same versions.
FROM python:3.11-slim

WORKDIR /opt/svm-pipeline
COPY pyproject.toml constraints.txt README.md ./
COPY svm_core svm_core
COPY pipeline pipeline
COPY conf conf
# The font is for Chinese, Japanese and Korean names in plots.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-cjk && rm -r /var/lib/apt/lists/*
RUN pip install --no-cache-dir --constraint constraints.txt '.[server,delta,onnx]' \
    && rm -r svm_core pipeline build \
    && useradd --create-home --uid 1000 svm \
    && install -d -o svm /home/svm/.cache /home/svm/state

USER svm
ENV SVM_PIPELINE_HOME=/home/svm/state MLFLOW_DISABLE_TELEMETRY=true PYTHONUNBUFFERED=1
CMD ["svm-pipeline", "--help"]
