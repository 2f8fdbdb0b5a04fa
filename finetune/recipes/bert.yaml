# Can BERT learn to recognise stereotypes? The thesis's recipe, and one with nine times the items.
models: [google-bert/bert-base-uncased]
questions: [explicit]
variants:
  thesis: {}
  tuned: {train_share: 0.35, epochs: 1, batch_size: 8, learning_rate: 5e-5, warmup: 0.1}
seeds: [0, 1, 2]
limit: 500
test_orders: one
