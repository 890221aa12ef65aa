# A study in a few minutes, on a generated corpus of English, German and Japanese.
base: tiny
languages: [de, ja]
corpus:
  generated: demo
mixture:
  shares: {english: 0.3, non_english: 0.3, parallel: 0.4}
model: {vocab_size: 1536, context: 80, layers: 3, width: 64, heads: 4, mlp_width: 192}
train:
  tokens: 3M
  rows: 24
  optimizer: {learning_rate: 1e-2}
checkpoints:
  milestones: [0.25, 0.5]
