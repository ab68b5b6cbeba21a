# Ray Tune over XGBoost's hyperparameters, each trial trained across workers by xgboost_ray.
# Every node needs `pip install 'longnote[xgboost-ray]'`. With current xgboost, use `ray_train` instead.
xgboost_engine: xgboost_ray
xgboost_workers: 2

encoder: bert_te_sliding
pooling: [avg, max, mean_max]
features: interaction
classifier: xgboost

search_samples: 8
search:
  xgboost:
    max_depth: {low: 2, high: 8}
    learning_rate: {low: 0.03, high: 0.3, log: true}
    colsample_bytree: [0.1, 0.3, 1.0]
    n_estimators: [100, 300]
