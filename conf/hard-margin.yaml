# No training row may enter the margin. Classes that overlap end the job with exit code 3.
data:
  train: data/train.parquet
model:
  kernel: rbf
  sigma: 0.5
  C: inf
