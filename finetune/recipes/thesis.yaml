# The grid of Kazi's thesis, sections 5.3, 5.4 and 5.6: 180 trainings, for a GPU.
# GPT-3.5 can no longer be fine-tuned, so an open chat model stands in for it.
models:
  - google-bert/bert-base-uncased
  - distilbert/distilbert-base-uncased
  - {model: HuggingFaceTB/SmolLM2-1.7B-Instruct, lora: true}
questions: [implicit, explicit]
train_on: [stereoset, crows_pairs]
test_on: [stereoset, crows_pairs]
variants:
  fine-tuned: {}
  chat paraphrases: {paraphrases: chat}
  T5 paraphrases: {paraphrases: t5, paraphrase_model: google/flan-t5-large}
  hint words: {hint_words: true}
  system role: {system_role: true}
recipe: {aim: anti_stereotype}
seeds: [0, 1, 2]
keep_checkpoints: false
