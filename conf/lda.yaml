# A baseline in one pass: linear discriminant analysis.
data:
  train: data/train.parquet
model:
  type: lda
