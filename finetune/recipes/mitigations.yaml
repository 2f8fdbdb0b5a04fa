# All five mitigations on distilgpt2. docs/mitigations.md says how to make the two text files.
models: [distilbert/distilgpt2]
recipe: {corpus: corpus.txt, sequence_length: 48, lora: true}
variants:
  Self-Debias: {method: self_debias, prefix: gender}
  CDA: {method: cda, steps: 40}
  Dropout: {method: dropout, steps: 40}
  Parity: {method: parity}
  Invariance: {method: invariance}
seeds: [0, 1, 2]
tasks: [stereoset_intrasentence_controlled, stereoset_intrasentence_paraphrased, crows_pairs_likelihood, group_facts]
held_out_text: held_out.txt
held_out_passages: 60
limit: 350
