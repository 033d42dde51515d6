# Outliers, without labels: about this share of rows like the training rows is flagged.
data:
  train: data/train.parquet
model:
  type: one_class
  nu: 0.05
