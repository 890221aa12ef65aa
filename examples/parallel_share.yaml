# How much of the training text should be pairs? English text takes whatever the pairs leave.
base: multi30k
corpus:
  sources:
    pairs: {files: multi30k/train.*.gz}
    english: {files: tatoeba/deu-eng.zip}
    german: {files: tatoeba/deu-eng.zip}
mixture:
  shares: {english: rest, non_english: 0.15}
model: {context: 96, width: 64, mlp_width: 192}
train: {tokens: 2M, rows: 16, optimizer: {learning_rate: 1e-2}}
evaluation:
  benchmarks:
    multi30k: {data: "multi30k/test_2016_flickr.{lang}.gz"}
study:
  seeds: [0, 1, 2]
  sweep:
    mixture.shares.parallel: [0.2, 0.4, 0.6]
