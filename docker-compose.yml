# The whole stack on one machine. docs/operations.md shows how to use it.
# The passwords' defaults suit a laptop: set your own in .env. Ports are published on 127.0.0.1 only.
name: svm-pipeline

x-environment: &environment
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-local-key}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-local-secret}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  AWS_ENDPOINT_URL: http://s3:8333
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_TRACKING_URI: http://mlflow:5000

# No `image`: services that build one tag at the same time fail with "already exists". Their images share all layers.
# No `pull_policy: build`: each `run` would build again, and a new image makes Compose replace the running services.
x-ours: &ours
  build: .
  init: true
  environment: *environment

x-patience: &patience
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 90s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-local-password}
      POSTGRES_DB: mlflow
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1  # only the S3 gateway asks for credentials, so only it faces the network
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -volume.max=0
      - -master.volumeSizeLimitMB=256
      - -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-local-key}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-local-secret}
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  buckets:
    <<: *ours
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        present = {bucket["Name"] for bucket in s3.list_buckets().get("Buckets", [])}
        for name in {"data", "artifacts", "checkpoints"} - present:
            s3.create_bucket(Bucket=name)
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *ours
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres:5432/mlflow
      - --artifacts-destination=s3://artifacts
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *environment
      PGPASSWORD: ${POSTGRES_PASSWORD:-local-password}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"  # saves 1.5 GB
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  scheduler:
    <<: *ours
    restart: unless-stopped
    # Whoever can reach port 8786 can run code on the workers, so it is not published.
    command: [dask, scheduler, --host=0.0.0.0, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  worker:
    <<: *ours
    restart: unless-stopped
    command:
      - dask
      - worker
      - tcp://scheduler:8786
      - --nthreads=${WORKER_THREADS:-1}
      - --memory-limit=${WORKER_MEMORY:-2GiB}
      - --no-dashboard
      - --dashboard-address=127.0.0.1:8790
    environment:
      <<: *environment
      MALLOC_TRIM_THRESHOLD_: "67108864"  # Dask's default makes every large array pay for fresh pages
      MALLOC_MMAP_THRESHOLD_: "33554432"
    deploy:
      replicas: ${WORKERS:-2}  # not --scale, which the next `run` or `up` undoes
    volumes:
      - compiled:/home/svm/.cache
    depends_on:
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  train:
    <<: *ours
    profiles: [train]
    entrypoint:
      - svm-pipeline
      - train
      - data.train=s3://data/train
      - cluster.address=tcp://scheduler:8786
      - checkpoint.location=s3://checkpoints
      - mlflow.model_name=${MODEL_NAME:-svm-pipeline}
    command: [--json]
    volumes:
      - compiled:/home/svm/.cache
      - state:/home/svm/state
    depends_on:
      mlflow: {condition: service_healthy}
      worker: {condition: service_healthy}

  serve:
    <<: *ours
    profiles: [serve]
    restart: unless-stopped
    command:
      - svm-pipeline
      - serve
      - models:/${MODEL_NAME:-svm-pipeline}@champion
      - --host=0.0.0.0
      - --port=5001
      - --reload=${RELOAD_SECONDS:-10}
    ports:
      - 127.0.0.1:5001:5001
    volumes:
      - compiled:/home/svm/.cache
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5001/ping')"]

volumes:
  postgres:
  s3:
  state:
  compiled:
