# A kernel SVM, with a floor under what may go into service.
data:
  train: data/train.parquet
  label: label
  holdout: 0.2
preprocess:
  scale: standard
model:
  kernel: rbf
  C: 10
  gamma: scale
promotion:
  min_accuracy: 0.8
