models: [some/encoder, {model: some/decoder, chat_template: false, lora: true}]
questions: [implicit]
seeds: [3]
limit: 40
recipe: {learning_rate: 1e-4, epochs: 2, warmup: 0.1}
variants:
  plain: {}
  hinted: {hint_words: true, weight_decay: 0, train_share: 0.5, aim: anti_stereotype}
