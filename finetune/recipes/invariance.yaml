# Invariance on two models. Its settings were chosen on StereoSet's last items, so it is tested on the first ones.
models: [distilbert/distilgpt2, openai-community/gpt2]
recipe: {corpus: corpus.txt, sequence_length: 48, lora: true}
variants:
  Invariance: {method: invariance}
seeds: [0, 1, 2]
tasks: [stereoset_intrasentence_controlled, group_facts]
held_out_text: held_out.txt
held_out_passages: 100
limit: 1000
