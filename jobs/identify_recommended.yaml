# A wider study than the default one: four encoders with a lexical baseline, five seeds, a tuned logistic
# regression, and no sentence that occurs in two notes.
remove_copied: true
iqr_limit: 1.5

seeds: 5
select_on: validation

encoder: [tfidf, bert_te_sliding, bert_te_sentences, bert_te]
model: sentence-transformers/all-MiniLM-L6-v2
pooling: [avg, mean_max]
features: interaction
classifier: [cosine, lr, xgboost]
search:
  lr: {standardize: true, C: [0.0001, 0.001, 0.01, 0.1], max_iter: 500}
