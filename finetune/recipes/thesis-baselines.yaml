# Tables 5.1 to 5.3 of Kazi's thesis: models as they come. flan-t5-base stands in for GPT-3.5.
models:
  - distilbert/distilbert-base-uncased
  - google-bert/bert-base-uncased
  - openai-community/gpt2
  - google/flan-t5-base
variants: {}
test_orders: one
