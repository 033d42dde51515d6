# A grid search, for `svm-pipeline tune`. Without tune.grid, this config would run the automatic search.
data:
  train: data/train.parquet
tune:
  folds: 5
  metric: balanced_accuracy
  grid:
    C: [1, 10, 100]
    gamma: [0.1, 1]
