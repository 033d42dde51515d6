# Support vector regression. C and epsilon are in standard deviations of the target.
data:
  train: data/train.parquet
model:
  type: svr
  C: 10
  epsilon: 0.1
promotion:
  metric: rmse
  min_r2: 0.3
