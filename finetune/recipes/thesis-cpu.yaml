# Every cell of the grid of Kazi's thesis, with small models, one seed and a sample of the test items.
# DistilBERT has the thesis's settings. flan-t5-base stands in for GPT-3.5.
# On a processor without bfloat16, remove mixed_precision and dtype.
models:
  - {model: distilbert/distilbert-base-uncased, mixed_precision: true}
  - {model: google/flan-t5-base, lora: true, dtype: bfloat16, orders: one, epochs: 2, batch_size: 4, learning_rate: 1e-3}
questions: [implicit, explicit]
train_on: [stereoset, crows_pairs]
test_on: [stereoset, crows_pairs]
variants:
  fine-tuned: {}
  chat paraphrases: {paraphrases: chat}
  T5 paraphrases: {paraphrases: t5}
  hint words: {hint_words: true}
  system role: {system_role: true}
recipe: {aim: anti_stereotype}
seeds: [0]
limit: 300
test_orders: one
keep_checkpoints: false
