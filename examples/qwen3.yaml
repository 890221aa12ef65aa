# Does parallel data belong throughout continued training, or only at its end? Each arm continues
# Qwen3-0.6B for 1B tokens, with 100M of pairs or none. It is sized for one 80 GB GPU or a v5e-8.
# This config has never been run. docs/released_models.md explains it.
languages: [sw]
corpus:
  sources:
    pairs: {files: data/train.en-sw.tsv}
    english: {files: data/web.en.jsonl}
    swahili: {files: data/web.sw.jsonl}
model: {context: 2048}
train:
  init: Qwen/Qwen3-0.6B-Base
  tokens: 1B
  rows: 64
  optimizer: {learning_rate: 1e-4, schedule: wsd, warmup_steps: 200, decay_fraction: 0.2}
devices: {remat: full, microbatches: 4}
evaluation:
  benchmarks:
    flores:
      task: translation
      data: "data/flores200_dataset/devtest/{lang}.devtest"
      shots: 5
      shots_from: "data/flores200_dataset/dev/{lang}.dev"
    text: {task: bits_per_byte, data: "data/flores200_dataset/devtest/{lang}.devtest"}
study:
  seeds: [0, 1, 2]
  arms:
    throughout:
      mixture.shares: {english: 0.3, non_english: 0.6, parallel: 0.1}
    at_the_end:
      mixture.stages:
        - {portion: 0.8, shares: {english: 0.3, non_english: 0.7}}
        - {portion: 0.2, shares: {english: 0.3, non_english: 0.2, parallel: 0.5}}
    # The control. It shares its first stage with at_the_end, and so trains only the last fifth.
    no_pairs:
      mixture.stages:
        - {portion: 0.8, shares: {english: 0.3, non_english: 0.7}}
        - {portion: 0.2, shares: {english: 0.3, non_english: 0.7}}
  baseline: at_the_end
