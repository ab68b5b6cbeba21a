# Table 3 of Alsaidi et al.: French notes and CamemBERT. Their corpus is private, so give it your own,
# and name the categories worth studying with --cohort-category.
published: necker
model: almanach/camembert-base
language: fr

drop_errors: true
require_encounter: true
require_charttime: true
drop_duplicates: true
drop_contained: true
remove_marks: false
iqr_limit: 1.5
min_notes: 2

test_share: 0.2
seeds: 3
validation_share: 0
select_on: test

encoder: bert_te_sliding
pooling: [avg, max, mean_max]
features: concat
classifier: [lr, rf, dt, svm, xgboost]
