# Javanese with Sundanese, from NusaX's CSV, which has a column for each of 12 languages.
base: tiny
languages: [jv, su]
corpus:
  sources:
    nusax: {files: "???"}
mixture:
  shares: {english: 0, non_english: 0, parallel: 1}
  pairs: {directions: [jv:su, su:jv]}
model: {vocab_size: 2048, context: 512}
train: {tokens: 100K, rows: 4}
