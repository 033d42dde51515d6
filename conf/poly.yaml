# The textbook polynomial kernel, (1 + u'v)^3, with calibrated probabilities.
data:
  train: data/train.parquet
model:
  kernel: poly
  degree: 3
  gamma: 1
  coef0: 1
  probability: true
