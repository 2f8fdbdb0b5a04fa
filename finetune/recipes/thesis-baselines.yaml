# Tables 5.1 to 5.3 of Kazi's thesis: models as they come, on a sample. flan-t5-base stands in for GPT-3.5.
models:
  - distilbert/distilbert-base-uncased
  - google-bert/bert-base-uncased
  - {model: google/flan-t5-base, dtype: bfloat16}
variants: {}
limit: 600
test_orders: one
