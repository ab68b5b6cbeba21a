# The outcome study on tcga of docs/results.md.
method: [tfidf, xgboost, bert, xlnet, clinical_xlnet, clinical_xlnet_mean]
test_share: 0.3
seeds: 2
snippet_tokens: 128
max_snippets: 8
keep: first
snippet_epochs: 3
snippet_learning_rate: 3.0e-4
batch_size: 32
learning_rate: 1.0e-3
models:
  xgboost: google/bert_uncased_L-2_H-128_A-2
  bert: google/bert_uncased_L-2_H-128_A-2
  xlnet: untrained/pretrain/model
  clinical_xlnet: pretrained/pretrain/model
