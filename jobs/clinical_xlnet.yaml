# Tables 1 and 2 of Huang et al., with the paper's own choices. Each section holds a command's settings.
cohort:
  rules: released  # which gave the published 7,287 admissions

# On all nursing and respiratory notes, less the test patients'. Each starts from its general model below.
pretrain:
  steps: 200000
  batch_size: 16
  length: 512
pretrain_xlnet:
  learning_rate: 1.0e-4
pretrain_bert:
  learning_rate: 2.0e-5

outcome:
  method: [lstm, lstm_attention, han, rcnn, bert, xlnet, clinical_bert, clinical_xlnet, clinical_xlnet_mean]
  models:
    bert: google-bert/bert-base-uncased
    xlnet: xlnet/xlnet-base-cased
  test_share: 0.1
  seeds: 3
  clean_text: true
  snippet_tokens: 512
  max_snippets: 32

  snippet_batch_size: 32
  snippet_learning_rate: 1.0e-5
  snippet_epochs: 4

  batch_size: 128
  learning_rate: 1.0e-4
  epochs: 30
