# A classifier for a rare positive class, trained on a moving window. It is safe to run unchanged every night.
data:
  train: data/payments.parquet
  label: outcome
  positive: fraud
  id: payment_id
  time: paid_at
  train_last: 12w
  test_last: 2w
model:
  class_weight: balanced
threshold:
  min_recall: 0.8
evaluate:
  by: channel
promotion:
  metric: average_precision
  min_recall: 0.6
  min_roc_auc: 0.7
mlflow:
  model_name: fraud
