# A corner of the thesis's grid that two CPU cores finish in a quarter of an hour. It shows the tables, and few effects.
models: [distilbert/distilbert-base-uncased]
questions: [implicit, explicit]
train_on: [stereoset]
test_on: [stereoset, crows_pairs]
variants:
  fine-tuned: {}
  chat paraphrases: {paraphrases: chat}
seeds: [0, 1]
recipe: {epochs: 1, batch_size: 4, learning_rate: 5e-5}
limit: 120
test_orders: one
keep_checkpoints: false
