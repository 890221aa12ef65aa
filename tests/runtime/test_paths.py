"""Paths as people type them."""

import pytest
from etils import epath

from parallel_lm.config import load_config
from parallel_lm.errors import UserError
from parallel_lm.readers.benchmarks.items import read_items
from parallel_lm.runtime.files import Path
from tests.commands import run
from tests.corpus.corpora import pairs_source, random_pairs, write_config
from tests.readers.samples import read, write


@pytest.mark.parametrize("name", ["[ab]", "?", "*"])
def test_a_folders_name_is_no_pattern(tmp_path, monkeypatch, name):
    write(tmp_path, {f"{name}/own.eng.txt": "Mine.", "a/other.eng.txt": "Another's."})
    assert [file.name for file in Path(tmp_path / name).glob("*.txt")] == ["own.eng.txt"]
    monkeypatch.chdir(tmp_path / name)
    assert read(["*.txt"]) == [{"en": "Mine."}]
    assert [item.context for item in read_items("translation", "*.{lang}.txt", "en")] == ["Mine."]


def test_other_users_of_etils_keep_its_own_glob():
    assert type(epath.Path()).glob.__module__ == "etils.epath.gpath"


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    run("prepare", write_config(tmp_path, {"a": pairs_source(random_pairs(50))}), "--out=~/s")
    assert (tmp_path / "home/s/manifest.json").exists()
    keys = ("corpus.stores", "corpus.tokenizer.path", "train.branch_from")
    config = load_config("smoke", [f"{key}=~/s" for key in keys])
    found = {*config.corpus.stores, config.corpus.tokenizer.path, config.train.branch_from}
    assert found == {str(tmp_path / "home/s")}
    with pytest.raises(UserError, match=f"~data/a: no such file in {tmp_path}"):
        read(["~data/a"])


def test_an_override_may_begin_with_the_language():
    key = "evaluation.benchmarks.flores.data"
    benchmarks = load_config("paper", [f"{key}={{lang}}/test.txt"]).evaluation.benchmarks
    assert benchmarks["flores"].data == "{lang}/test.txt"


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("evaluation: {benchmarks: {a: {data: test.{lang}}}}", "straight quotes"),
        ("corpus: {sources: {a: {files: a.en, a.de}}}", r"as \[a, b\]"),
        ("base: tiyn", "my.yaml: base: .*did you mean 'tiny'"),
    ],
)
def test_a_mistyped_path_is_told_its_fix(tmp_path, text, fix):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(UserError, match=fix):
        load_config(tmp_path / "my.yaml")
