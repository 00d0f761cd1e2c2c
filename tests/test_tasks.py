"""Task discovery: visual words, blanks and WordNet groups."""

import json
import os
import shutil
from collections import Counter

import nltk
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules import InputError, VisualGenome, VisualGenomeDataModule
from datamodules.tasks import wordnet
from datamodules.tasks.blanks import BLANK, Blanker
from datamodules.tasks.corpus import Corpus
from tests.helpers import config, error_of, run_process

WORDS = ["man", "woman", "dog", "hot dog", "hot dog bun"]


@given(st.lists(st.sampled_from(["a", "man", "woman", "hot", "dog", "bun", "dogs"]), max_size=9))
def test_filling_a_blank_gives_the_description_back(tokens):
    found = dict(Blanker({word: n for n, word in enumerate(WORDS)}).blanks(tokens))
    for number, blanked in found.items():
        assert BLANK in blanked
        assert " ".join(blanked).replace(BLANK, WORDS[number]) == " ".join(tokens)
    assert (0 in found, 1 in found) == ("man" in tokens, "woman" in tokens)
    assert "man" not in found.get(0, [])
    alone = any(t == "dog" and tokens[n - 1 : n] != ["hot"] for n, t in enumerate(tokens))
    assert (2 in found) == alone


def region(phrase, x=0, y=0, width=50, height=50):
    return {"phrase": phrase, "x": x, "y": y, "width": width, "height": height}


def thing(name, **more):
    return {"x": 0, "y": 0, "w": 10, "h": 10, "names": [name], "synsets": []} | more


@pytest.fixture
def quirky(tmp_path):
    def photo(key, number, coco_id=None):
        url = f"https://example.invalid/VG_100K/{number}.jpg"
        return {key: number, "url": url, "width": 100, "height": 200, "coco_id": coco_id}

    nameless = {k: v for k, v in thing("").items() if k != "names"} | {"name": "Hot Dog"}
    things = [thing("red car", synsets=["car.n.01"]), nameless, thing("left"), thing("car", w=0)]
    regions = [
        region("a red car", x=-50, width=100),
        region("The woman's hot dog."),
        region("a car", y=-904),
        region("a car", width=0),
        region(" "),
        region("nothing here"),
        region("car " * 30),
    ]
    described = [thing("car", attributes=["is Red", "hot dog", "on"]), thing("car")]
    files = {
        "image_data": [photo("image_id", 1), photo("id", 2), photo("id", 3, 42), photo("id", 1592)],
        "objects": [{"image_id": 1, "objects": things}, {"image_id": 3, "objects": [thing("yak")]}],
        "attributes": [{"image_id": 1, "attributes": described}],
        "region_descriptions": [
            {"id": 1, "regions": regions},
            {"image_id": 2, "regions": [region("car")]},
            {"id": 3, "regions": [region("a yak")]},
        ],
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


def examples_of(corpus):
    blanks = corpus.blanks
    return {
        (
            corpus.words.all[answer],
            " ".join(corpus.pool[t] for t in blanks.tokens[at : at + n]),
        ): box
        for answer, at, n, box in zip(
            blanks.answer, blanks.start, blanks.length, blanks.box.tolist(), strict=True
        )
    }


def test_the_real_files_quirks_are_handled_and_counted(quirky):
    genome = VisualGenome(root=quirky, labelled_boxes=False)
    corpus = Corpus(genome, ["val/COCO_val2014_000000000042.jpg"], quirky / "cache")
    assert corpus.words == (["car", "hot dog"], ["red"], {"car": "car.n.01"})
    assert examples_of(corpus) == {
        ("car", "a red <blank>"): [0, 0, 0.5, 0.25],
        ("red", "a <blank> car"): [0, 0, 0.5, 0.25],
        ("hot dog", "the woman 's <blank>"): [0, 0, 0.5, 0.25],
        ("car", "<blank>"): [0, 0, 0.5, 0.25],
    }
    assert corpus.dropped == {
        "image: in a VQA evaluation split": 1,
        "image: known to be corrupt": 1,
        "region: description too long": 1,
        "region: empty or outside the image": 2,
        "region: no description": 1,
        "region: no visual word": 1,
    }


def test_without_attributes_the_tagger_finds_the_words(quirky):
    (quirky / "attributes.json").unlink()
    words = Corpus(VisualGenome(root=quirky), [], quirky / "cache").words
    assert {"woman", "car", "yak"} <= set(words.objects) and {"red", "hot"} <= set(words.attributes)
    assert not {"a", "the"} & set(words.all)


def test_a_cut_file_is_named(quirky):
    file = quirky / "region_descriptions.json"
    file.write_text(file.read_text()[:-30])
    with pytest.raises(InputError, match=r"region_descriptions\.json is damaged"):
        Corpus(VisualGenome(root=quirky), [], quirky / "cache")


def test_evaluation_images_stay_out_unless_asked_for(project):
    def images(**options):
        return set(VisualGenomeDataModule(project.data / "visual_genome", **options).corpus.images)

    everything = images(keep_evaluation_images=True)
    left_out = everything - images(vqa=project.data / "vqa")
    assert len(everything) == 60
    assert {f"{n}.jpg" for n in range(41, 59)} < left_out and len(left_out) == 18 + 4
    assert "--data.vqa" in error_of("fit", config("pretrain_vg"), "--data.vqa=null")


def test_groups_are_strict_ancestors_and_visual_genomes_synset_comes_first(project):
    words = ["square", "triangle", "polygon", "red", "blue", "fire hydrant", "qwerty"]
    groups = wordnet.word_groups(words, {"blue": "circle.n.01", "red": "no.n.09"}, min_size=2)
    assert groups == {
        "all": sorted(words),
        "entity.n.01": sorted(words[:-1]),
        "polygon.n.01": ["square", "triangle"],
        "shape.n.01": ["blue", "polygon", "square", "triangle"],
    }


def test_a_words_groups_are_drawn_uniformly():
    groups = {"all": ["a", "b"], "x": ["b"], "y": ["a"], "z": ["a"]}
    sampler, chance = wordnet.GroupSampler(["a", "b"], groups), np.random.default_rng(0)
    for word, expected in enumerate([(0, 2, 3), (0, 1)]):
        drawn = Counter(sampler.draw(np.full(6000, word), chance).tolist())
        assert drawn == pytest.approx(dict.fromkeys(expected, 6000 / len(expected)), rel=0.06)


def test_groups_are_the_same_under_any_hash_seed(project, tmp_path):
    genome = shutil.copytree(project.data / "visual_genome", tmp_path / "genome")
    script = "tasks", "--visual_genome", genome, "--cache_dir"
    listings = [
        run_process(*script, tmp_path / seed, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    ]
    assert listings[0] == listings[1]
    assert "entity.n.01: blue, circle, green, red, square, triangle, yellow" in listings[0]


def test_offline_the_error_says_where_wordnet_goes(monkeypatch, tmp_path):
    absent = nltk.corpus.util.LazyCorpusLoader("wordnet", nltk.corpus.reader.WordNetCorpusReader)
    attempts = []
    monkeypatch.setattr("nltk.corpus.wordnet", absent)
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    monkeypatch.setattr("nltk.download", lambda name, **_: attempts.append(name))
    with pytest.raises(InputError, match=f"{tmp_path}/corpora/wordnet.zip"):
        wordnet.word_groups(["dog"], {}, 1)
    assert attempts == ["wordnet"]
