# Whole conversations as samples, from the WMT 2024 chat task's CSV.
base: tiny
languages: [de]
corpus:
  sources:
    chat: {files: "???", columns: {document: doc_id}}
  # Every pair that a filter drops would end a sample in the middle of its conversation.
  cleaning: {enabled: false}
mixture:
  shares: {english: 0, non_english: 0, parallel: 1}
  pairs:
    template: "{source_language}: {source}\n{target_language}: {target}"
    directions: from_english
    per_sample: document
model: {vocab_size: 4096, context: 8192}
train: {tokens: 1M, rows: 1}
