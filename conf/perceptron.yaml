# The averaged mini-batch perceptron.
data:
  train: data/train.parquet
model:
  type: perceptron
  batch_size: 32
  learning_rate: 1
  max_epochs: 20
  average: true
