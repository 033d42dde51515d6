# A baseline: L2-penalised logistic regression.
data:
  train: data/train.parquet
model:
  type: logistic
  C: 1
  probability: true
