# All four mitigations on distilgpt2, small enough for two CPU cores. docs/mitigations.md says how to make the two text files.
models: [distilbert/distilgpt2]
recipe: {corpus: corpus.txt, sequence_length: 48, lora: true, steps: 40}
variants:
  Self-Debias: {method: self_debias, prefix: gender}
  CDA: {method: cda}
  Dropout: {method: dropout}
  Parity: {method: parity}
seeds: [0, 1, 2]
held_out_text: held_out.txt
held_out_passages: 60
limit: 350
