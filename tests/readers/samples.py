"""The same few records, written in every corpus format."""

import json
from xml.sax.saxutils import escape

from parallel_lm.config.corpus import Source
from parallel_lm.languages import major_variant
from parallel_lm.readers.formats import read_records
from parallel_lm.readers.inputs import find_inputs
from parallel_lm.readers.records import Record

PAIRS = [
    ("The dog sleeps.", "Der Hund schläft."),
    ('"Never closed, he said', "„Nie geschlossen, sagte er"),
    ("One\rtwo\x85three\u2028four", "Eins\u2028zwei\rdrei\x85vier"),
    ("Write <en> & </s>", "Schreib <de> & </s>"),
    ("It costs 3.50; really.", "Es kostet 3,50; wirklich."),
]


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def table(template, pairs=PAIRS):
    return lines(template.format(en=en, de=de, n=n) for n, (en, de) in enumerate(pairs))


def json_lines(objects):
    return lines(json.dumps(fields, ensure_ascii=False) for fields in objects)


def tmx(units):
    """Each unit is a list of (language, markup of the segment)."""
    body = lines(
        "<tu>" + "".join(f'<tuv xml:lang="{c}"><seg>{s}</seg></tuv>' for c, s in unit) + "</tu>"
        for unit in units
    )
    return f'<tmx version="1.4"><header srclang="en"/><body>\n{body}</body></tmx>\n'


def wet(pages, kind="conversion"):
    def record(kind, text):
        head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nContent-Length: {len(text.encode())}\r\n\r\n"
        return f"{head}{text}\r\n\r\n"

    return record("warcinfo", "format: WARC") + "".join(record(kind, page) for page in pages)


def _segment(text):
    return escape(text, {"\r": "&#13;"})


PAIR_FILES = {
    "moses": {
        "C.de-en.de": table("{de}"),
        "C.de-en.en": table("{en}"),
        "C.de-en.ids": table("{n}"),
    },
    "paracrawl": {"en-de.txt": table("{en}\t{de}")},
    "with_urls": {"en-de.txt": table("http://a.org/{n}\thttp://b.org/{n}\t{en}\t{de}\t0.7{n}")},
    "wikimatrix": {"WikiMatrix.de-en.tsv": table("1.1{n}\t{de}\t{en}")},
    "ccmatrix": {"de-en.bitextf.tsv": table("1.1{n}\t{de}\t{en}")},
    "ccaligned": {"de_DE-en_XX.tsv": table("{de}\t{en}\t1.1{n}")},
    "ccaligned_documents": {
        "en_XX-de_DE.tsv": table("a.org\thttp://a.org/{n}\t{en}\thttp://a.org/de/{n}\t{de}")
    },
    "header": {"pairs.tsv": "id\tGerman\tEnglish\n" + table("{n}\t{de}\t{en}")},
    "jsonl": {"pairs.jsonl": json_lines({"eng_Latn": en, "DE": de} for en, de in PAIRS)},
    "nested": {"a.json": json_lines({"translation": {"de": de, "en": en}} for en, de in PAIRS)},
    "tmx": {"a.tmx": tmx([("de-AT", _segment(de)), ("EN-US", _segment(en))] for en, de in PAIRS)},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [str(folder / name) for name in files]


def records(files, max_bad_share=0.001, **settings):
    inputs = find_inputs(Source(files=[str(file) for file in files], **settings))
    return [record for input_ in inputs for record in read_records(input_, max_bad_share)]


def read(files, **settings):
    """Each record's texts, by language. A region shows only where it cannot be ignored."""
    found = (record for record in records(files, **settings) if isinstance(record, Record))
    return [dict(zip(map(major_variant, r.languages), r.texts, strict=True)) for r in found]
