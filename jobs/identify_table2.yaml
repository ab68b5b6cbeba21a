# Table 2 of Alsaidi et al., with the paper's own choices. Give it MIMIC-III's NOTEEVENTS.csv.gz.
published: mimic

drop_errors: true
require_encounter: true
require_charttime: true
drop_duplicates: true
drop_contained: true
cohort_category: Physician
remove_marks: false
iqr_limit: 1.5
min_notes: 2

test_share: 0.2
seeds: 3
# The paper has no validation set, and picks the best classifier on test. The report says so.
validation_share: 0
select_on: test

encoder: [han, htn, bert_te, bert_cls, longformer, bert_te_sliding, bert_cls_sliding]
pooling: [att, avg, max, mean_max]
features: concat
classifier: [lr, rf, dt, svm, xgboost]

# This takes most of the job's GPU time. --no-train-backbone freezes it.
train_backbone: true
