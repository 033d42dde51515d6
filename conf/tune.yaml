# For `svm-pipeline tune`. Without tune.grid, a grid is chosen for the model and the data.
data:
  train: data/train.parquet
tune:
  folds: 5
  metric: balanced_accuracy
  grid:
    C: [1, 10, 100]
    gamma: [0.1, 1]
