# A generative model before and after, on both questions.
models: [google/flan-t5-base]
test_on: [stereoset]
variants:
  LoRA: {lora: true, train_share: 0.25, orders: one, epochs: 1, batch_size: 4, learning_rate: 5e-4, warmup: 0.05}
seeds: [0]
limit: 600
test_orders: one
