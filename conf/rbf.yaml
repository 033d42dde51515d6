# An RBF SVM, which goes into service only with a test accuracy of at least 0.8.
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
