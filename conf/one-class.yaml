# A one-class SVM, which finds outliers without labels. It flags about the share nu of ordinary rows.
data:
  train: data/train.parquet
model:
  type: one_class
  nu: 0.05
