# A linear SVM. Each pass is linear in the rows, so it suits very large tables.
data:
  train: data/train.parquet
model:
  kernel: linear
  C: 1
  class_weight: balanced
