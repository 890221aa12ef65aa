"""A translator as a command: `python t5_command.py English German` translates standard input."""

import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
prompts = [f"translate {sys.argv[1]} to {sys.argv[2]}: {line.strip()}" for line in sys.stdin]
for start in range(0, len(prompts), 64):
    batch = tokenizer(prompts[start : start + 64], padding=True, return_tensors="pt")
    outputs = model.generate(**batch, max_new_tokens=2 * batch["input_ids"].shape[1])
    print(*tokenizer.batch_decode(outputs, skip_special_tokens=True), sep="\n")
