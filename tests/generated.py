"""Tiny datasets in the real formats, and tiny models in the hub's."""

import csv
import json
from random import Random

import torch
import transformers

from datamodules.shapes import (
    COLOURS,
    CORNERS,
    SIZE,
    TARGET_WORDING,
    Scene,
    write_vizwiz,
    write_vqa,
)

HYPERNYMS = {
    "entity": None,
    "shape": "entity",
    "colour": "entity",
    "polygon": "shape",
    "circle": "shape",
    "square": "polygon",
    "triangle": "polygon",
    "fire_hydrant": "entity",
    **dict.fromkeys(COLOURS, "colour"),
}


def write_all(root):
    write_vqa(root / "data" / "vqa", {"train": 40, "val": 15, "test": 3})
    write_vizwiz(root / "data" / "vizwiz", {"train": 40, "val": 15, "test": 15})
    write_folder(root / "data" / "mine", {"train": 40, "val": 10, "test": 11})
    write_visual_genome(root / "data" / "visual_genome", 60)
    write_wordnet(root / "nltk_data" / "corpora" / "wordnet")
    write_resnet(root / "resnet")
    write_siglip(root / "siglip")
    write_bert(root / "bert")
    words = ["what", "color", "shape", "is", "this", *COLOURS, *CORNERS]
    vectors = torch.randn(len(words), 12, generator=torch.Generator().manual_seed(0)).tolist()
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True))
    (root / "glove.txt").write_text("\n".join(lines))


def write_csv(path, rows, header=("image", "question", "answer")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def write_folder(root, images):
    chance = Random(2)
    (root / "images").mkdir(parents=True)
    for split, count in images.items():
        rows = []
        for number in range(count):
            scene, name = Scene.random(chance), f"images/{split}{number}.jpg"
            scene.draw(chance, "grey").save(root / name)
            kinds = ("colour", "shape", "verify")
            rows += [[name, *scene.ask(kind, TARGET_WORDING, chance)[:2]] for kind in kinds]
        write_csv(root / f"{split}.csv", rows)


def write_visual_genome(root, count):
    """Image n has coco_id n, as write_vqa's images do."""
    chance = Random(3)
    (root / "VG_100K").mkdir(parents=True)
    files = {"image_data": [], "objects": [], "attributes": [], "region_descriptions": []}
    for number in range(1, count + 1):
        scene = Scene.random(chance)
        scene.draw(chance, "white").save(root / "VG_100K" / f"{number}.jpg")
        url = f"https://example.invalid/VG_100K/{number}.jpg"
        files["image_data"].append(
            {"image_id": number, "url": url, "width": SIZE, "height": SIZE, "coco_id": number}
        )
        thing = {"x": 5, "y": 5, "w": 110, "h": 110, "names": [scene.shape], "synsets": []}
        files["objects"].append({"image_id": number, "objects": [thing]})
        described = thing | {"attributes": [scene.colour]}
        files["attributes"].append({"image_id": number, "attributes": [described]})
        phrases = f"a {scene.colour} {scene.shape}", f"The {scene.shape} is {scene.colour}."
        regions = [{"x": 0, "y": 0, "width": 120, "height": 120, "phrase": p} for p in phrases]
        files["region_descriptions"].append({"id": number, "regions": regions})
    for name, content in files.items():
        (root / f"{name}.json").write_text(json.dumps(content))


def write_wordnet(root):
    """WordNet's database files, with the nouns of HYPERNYMS. Offsets count bytes."""
    root.mkdir(parents=True)
    width = 80
    offsets = {word: f"{width * line:08}" for line, word in enumerate(HYPERNYMS)}
    data = []
    for word, parent in HYPERNYMS.items():
        pointers = f"001 @ {offsets[parent]} n 0000" if parent else "000"
        data.append(f"{offsets[word]} 00 n 01 {word} 0 {pointers} | a word".ljust(width - 1))
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc"):
            (root / name).touch()
    (root / "data.noun").write_bytes("\n".join([*data, ""]).encode())
    (root / "index.noun").write_text("".join(f"{w} n 1 0 1 0 {o}\n" for w, o in offsets.items()))
    (root / "data.adj").write_text("  1 WordNet 3.0 Copyright\n")
    (root / "lexnames").write_text("00 noun.Tops 1\n")
    (root / "index.sense").touch()


def _save(model, folder, size):
    model.save_pretrained(folder)
    processor = {
        "image_processor_type": "ViTImageProcessor",
        "size": {"height": size, "width": size},
        "image_mean": [0.5] * 3,
        "image_std": [0.25] * 3,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def write_resnet(folder, seed=0, features=24, size=64):
    torch.manual_seed(seed)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8, features], depths=[1] * 4, layer_type="basic"
    )
    return _save(transformers.ResNetModel(config), folder, size)


def _save_tokenizer(folder):
    """One piece a letter."""
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return len(pieces)


TINY = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def write_siglip(folder):
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=TINY | {"vocab_size": _save_tokenizer(folder), "max_position_embeddings": 16},
        vision_config=TINY | {"image_size": 56, "patch_size": 4},
    )
    return _save(transformers.SiglipModel(config), folder, 56)


def write_bert(folder, seed=0):
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=_save_tokenizer(folder), **TINY)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def write_detr(folder):
    torch.manual_seed(0)
    sizes = {
        f"{half}_{name}": 2 for half in ("encoder", "decoder") for name in ("layers", "ffn_dim")
    }
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4)
    config = transformers.DetrConfig(
        backbone_config=resnet, d_model=16, num_queries=5, init_std=0.5, **sizes
    )
    return _save(transformers.DetrForObjectDetection(config), folder, 64)
