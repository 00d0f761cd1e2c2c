import contextlib
import csv
import io
import json
import os
import shutil
import tarfile
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules import Folder, InputError, QuestionDataModule, VizWiz, VQAv2
from datamodules.readers.dataset import SPLITS
from datamodules.readers.records import records_from
from datamodules.word_vectors import load_word_vectors
from tests.generated import read_csv, write_csv

CLEAN = [("pics/é.jpg", "What, is it?", ("None",)), ("b.jpg", "Which?", ("007",))]


def read(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(r.image, r.question, r.answers) for r in records_from(path, "required")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'image,question,answer\npics/é.jpg,"What, is it?",None\nb.jpg,Which?,007'),
        (
            "t.csv",
            "\ufeffImage; Question ;ANSWER\r\n"
            "pics\\é.jpg;What, is it?;None\r\n;;\r\n./b.jpg;Which?;007",
        ),
        (
            "t.tsv",
            "My data\n\nid\timage\tquestion\tanswer\n"
            "1\tpics/e\u0301.jpg\tWhat, is it?\tNone\n2\tb.jpg\tWhich?\t007\t",
        ),
        (
            "t.jsonl",
            '{"image":"pics/é.jpg","question":"What, is it?","answer":"None"}\n\n'
            '{"image":"b.jpg","question":"Which?","answers":["007"]}',
        ),
        (
            "t.json",
            '\ufeff[{"Image":"pics/é.jpg","question":"What, is it?","answers":[{"answer":"None"}]},'
            '{"image":"b.jpg","question":"Which?","answer":"007"}]',
        ),
    ],
)
def test_tables_as_people_save_them_read_the_same(tmp_path, name, text):
    assert read(tmp_path / name, text) == CLEAN


@pytest.mark.parametrize(
    "cell",
    [
        '["red", "a, b", 2]',
        "['red', 'a, b', 2]",
        "['red' 'a, b' '2']",
        "red|a, b | 2",
        "red;a, b;2",
    ],
)
def test_several_answers_in_a_cell(tmp_path, cell):
    write_csv(path := tmp_path / "t.csv", [["a.jpg", "q", cell]], ["image", "question", "answers"])
    assert records_from(path, "required")[0].answers == ("red", "a, b", "2")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "photo,question,answer\na,b,c", "no header with the columns image and question"),
        ("t.csv", "image,question,answer\na,b,c\na,b,c,d", "line 3 has 4 cells"),
        ("t.csv", 'image,question,answer\na,"b,c\na,b,c', "line 2: .*double quotes"),
        ("t.csv", "image,question,answer\na,b,c\na,b,", "line 3: there is no `answer`"),
        ("t.csv", 'image,question,answers\na,b,"c, d"', "line 2: .*one answer or several"),
        ("t.csv", "image,question,answer\na,é,c".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("t.csv", f"image,question,answer\na,{'b' * 2001},c", "line 2: .* past 2,000"),
        ("t.csv", "image,question,answer\n", "has no questions"),
        ("t.jsonl", '{"image":"a","question":"b","answer":"c"}\n{"image":', "line 2 is not valid"),
        ("t.json", '[{"image":"a","answer":"c"}]', "entry 1: there is no `question`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_table_is_refused_by_its_place(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name, text)


@given(
    start=st.sampled_from(
        [
            "image,question,answers\n",
            "image\tquestion\tanswer\n",
            '{"image":"a","question":"b","answers":',
            "",
        ]
    ),
    text=st.text(st.sampled_from("a1,;|\"'[]{}:\\\n\r\t \0é"), max_size=30),
    suffix=st.sampled_from([".csv", ".tsv", ".jsonl", ".json"]),
)
def test_no_text_crashes_the_reader(tmp_path_factory, start, text, suffix):
    with contextlib.suppress(InputError):
        rows = read(tmp_path_factory.getbasetemp() / f"fuzzed{suffix}", start + text)
        assert all(image and answers for image, _, answers in rows)


@pytest.mark.parametrize(("layout", "name"), [(VQAv2, "vqa"), (VizWiz, "vizwiz")])
def test_zipped_official_files_read_as_unpacked_ones(project, tmp_path, layout, name):
    shutil.make_archive(tmp_path / "download", "zip", project.data / name)
    zipped, unpacked = QuestionDataModule(tmp_path).dataset, layout(project.data / name)
    assert type(zipped) is layout
    for split in ("train", "val", "test"):
        records = zipped.read(split)
        assert records == unpacked.read(split)
        image = [records[-1].image]
        [inside], [outside] = (d.image_files(image).values() for d in (zipped, unpacked))
        assert inside.member and inside.read() == outside.read()


def test_vizwiz_2018_is_read_from_its_tar_with_its_long_names(tmp_path):
    release, name = tmp_path / "release", "VizWiz_train_000000000000.jpg"
    votes = [{"answer": "unsuitable", "answer_confidence": "yes"}] * 10
    entry = {"image": name, "question": "?", "answers": votes, "answerable": 0}
    for path, text in (
        ("Annotations/train.json", json.dumps([entry | {"answer_type": "unanswerable"}])),
        ("Annotations/._train.json", "junk"),
        (f"Images/{name}", "pixels"),
    ):
        (release / path).parent.mkdir(parents=True, exist_ok=True)
        (release / path).write_text(text)
    (root := tmp_path / "vizwiz").mkdir()
    with tarfile.open(root / "VizWiz_data_ver1.tar.gz", "w:gz") as archive:
        archive.add(release, "data")
    dataset = QuestionDataModule(root, cache_dir=tmp_path / "cache").dataset
    assert dataset.read("train")[0].answers == ("unsuitable",) * 10
    assert dataset.image_files([name])[name].path.is_relative_to(tmp_path / "cache")


def test_a_users_json_folder_is_not_taken_for_vizwiz(tmp_path):
    for split in ("train", "val"):
        entry = {"image": "a.jpg", "question": "?", "answers": ["b"]}
        (tmp_path / f"{split}.json").write_text(json.dumps([entry]))
    assert type(QuestionDataModule(tmp_path).dataset) is Folder


def test_an_edited_table_never_meets_a_stale_cache(project, tmp_path):
    rows = read_csv(project.data / "mine" / "train.csv")
    for answer in ("abc", "xyz"):
        write_csv(tmp_path / "train.csv", [[*rows[0][:2], answer]])
        (tmp_path / "val.csv").touch()
        assert QuestionDataModule(tmp_path).table("train").answers.rows() == [(answer,)]


def test_glove_gives_each_word_its_line_and_zeros_for_the_rest(tmp_path):
    (file := tmp_path / "glove.txt").write_text("3 2\ndog 1 2\r\nat home 9 9\nat 3 4\n")
    vectors = load_word_vectors(str(file), ["at", "cat", "dog"], tmp_path)
    assert vectors.tolist() == [[3, 4], [0, 0], [1, 2]]


def test_a_hub_models_table_gives_the_mean_of_a_words_pieces(tmp_path):
    import transformers

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "dog", "##s"]
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=7, **sizes))
    model.save_pretrained(tmp_path / "bert")
    tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)})
    tokenizer.save_pretrained(tmp_path / "bert")
    vectors = load_word_vectors(str(tmp_path / "bert"), ["dogs", "cat"], tmp_path)
    table = model.get_input_embeddings().weight.detach()
    assert vectors[0] == pytest.approx((table[5:].mean(0) * 0.4 / table.std()).numpy(), abs=1e-6)
    assert not vectors[1].any()


def workbook(path, rows, formats=()):
    book = openpyxl.Workbook()
    book.active.append(["Notes that hold no questions"])
    sheet = book.create_sheet("Questions")
    for row in rows:
        sheet.append(row)
    for cell, form in dict(formats).items():
        sheet[cell].number_format = form
    book.save(path)
    return path


def test_a_workbook_reads_as_excel_shows_it(tmp_path):
    answers = ["None", "NA", "null", "007", 2, 2.0, 7, 0.5, 2.5, 2.5, True]
    rows = [["My data"], [], [" Image", "QUESTION", "answer", "seen on"], []]
    rows += [["pics\\é.jpg", "何?", answer, date(2020, 1, 2)] for answer in answers]
    path = workbook(tmp_path / "t.xlsx", rows, {"C11": "000", "C12": "0%", "C14": "0"})
    shown = ["None", "NA", "null", "007", "2", "2", "007", "50%", "2.5", "3", "TRUE"]
    assert [r[1:4] for r in records_from(path, "required")] == [
        ("pics/é.jpg", "何?", (answer,)) for answer in shown
    ]


def test_a_workbook_that_lost_what_was_typed_is_refused_by_its_row(tmp_path):
    for answer in (date(2020, 1, 2), "#NAME?"):
        rows = [["image", "question", "answer"], ["a.jpg", "How much?", answer]]
        with pytest.raises(InputError, match=r"t\.xlsx, row 2: Excel holds a cell as"):
            records_from(workbook(tmp_path / "t.xlsx", rows), "required")
    with pytest.raises(InputError, match="not a readable workbook"):
        read(tmp_path / "t.xlsx", "image,question,answer")


@given(images=st.integers(3, 40), seed=st.integers(0, 9), name=st.sampled_from(["all", "train"]))
def test_a_single_table_is_dealt_by_image_whatever_its_order(tmp_path_factory, images, seed, name):
    rows = [[f"{n % images}.jpg", f"q{n}", "a"] for n in range(2 * images)]
    dealt = []
    for order in (rows, rows[::-1]):
        write_csv((root := tmp_path_factory.mktemp("single")) / f"{name}.csv", order)
        dealt.append([Folder(root, split_seed=seed).read(split) for split in SPLITS])
    first, second = ([{r.image for r in part} for part in parts] for parts in dealt)
    assert first == second and all(first) and sum(map(len, first)) == images
    assert sorted(r.question for part in dealt[0] for r in part) == sorted(row[1] for row in rows)


def test_a_split_column_is_followed_and_the_seed_changes_the_deal(tmp_path):
    rows = [[f"{n}.jpg", "q", "a", "Test" if n < 5 else "train"] for n in range(100)]
    write_csv(path := tmp_path / "t.csv", rows, ["image", "question", "answer", "split"])
    first, second = (
        QuestionDataModule(Folder(path, split_seed=s), cache_dir=tmp_path) for s in (0, 1)
    )
    assert first.table("test").image.first() == [f"{n}.jpg" for n in range(5)]
    assert [len(first.table(split)) for split in SPLITS] == [85, 10, 5]
    assert first.table("val").image.first() != second.table("val").image.first()


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path):
    for answer in ("red", "tan"):
        write_csv(path := tmp_path / "test.csv", [["a.jpg", "q", answer]])
        os.utime(path, (0, 0))
        assert QuestionDataModule(tmp_path, cache_dir=tmp_path).table("test").answers.pool == [
            answer
        ]


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "t.csv").open("wb") as file:
        file.truncate(2**33)
    with pytest.raises(InputError, match="past the limit"):
        records_from(path, "required")


@pytest.mark.parametrize(
    "questions", [['"Stop" is what?', "Why?"], ['"Stop is what?', 'Is it 12"']]
)
def test_quotes_between_tabs_stay_as_typed_whoever_saved_them(tmp_path, questions):
    rows = [["image", "question", "answer"], *(["a.jpg", asked, "no"] for asked in questions)]
    csv.writer(by_excel := io.StringIO(), csv.excel_tab).writerows(rows)
    for text in ("\n".join(map("\t".join, rows)), by_excel.getvalue()):
        assert [asked for _, asked, _ in read(tmp_path / "t.tsv", text)] == questions


def test_a_long_cell_in_another_column_is_ignored_and_numbers_stay_as_typed(tmp_path):
    text = f'image,question,answers,notes\na,b,"[2.50, 1e3]",{"x" * 200_000}'
    assert read(tmp_path / "t.csv", text) == [("a", "b", ("2.50", "1e3"))]


def test_test_rows_of_a_single_table_may_all_lack_answers(tmp_path):
    rows = [[f"{n}.jpg", "q", "a" * (n > 1), "train" if n > 1 else "test"] for n in range(12)]
    write_csv(path := tmp_path / "t.csv", rows, ["image", "question", "answer", "split"])
    data = QuestionDataModule(path, cache_dir=tmp_path)
    assert (data.reported_split, len(data.submitted)) == ("val", 2)


@pytest.mark.parametrize("other", ["val.csv", "test.csv"])
def test_rows_marked_for_a_split_that_train_does_not_give_are_refused(tmp_path, other):
    rows = [[f"{n}.jpg", "q", "a", "test" if n == 7 else "train"] for n in range(10)]
    write_csv(tmp_path / "train.csv", rows, ["image", "question", "answer", "split"])
    write_csv(tmp_path / other, [["b.jpg", "q", "a"]])
    with pytest.raises(InputError, match="line 9 has test as its `split`"):
        Folder(tmp_path).read("train")


def test_an_image_that_is_spelt_in_three_ways_is_dealt_to_one_split(tmp_path):
    ways = "", "images/", f"{tmp_path}/images/"
    write_csv(tmp_path / "t.csv", [[f"{way}{n}.jpg", "q", n] for n in range(20) for way in ways])
    dealt = [{record.answers for record in Folder(tmp_path).read(split)} for split in SPLITS]
    assert list(map(len, dealt)) == [16, 2, 2]


def test_signs_and_lone_letters_are_answers_of_their_own(tmp_path):
    answers = ["A", "A+", "B+", "B-", "+", "-", "5", "-5", "1,5", "15"]
    write_csv(tmp_path / "train.csv", [[f"{a}.jpg", "q", a] for a in [*answers, "b+", "five"]])
    for split in ("val", "test"):
        write_csv(tmp_path / f"{split}.csv", [[f"{split}.jpg", "q", "A"]])
    found = QuestionDataModule(tmp_path, cache_dir=tmp_path).training_answers()
    assert sorted(found) == sorted(answers)


@given(st.data())
def test_no_damage_to_a_workbooks_parts_crashes_the_reader(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.xlsx"
    workbook(path, [["image", "question", "answer"], ["a.jpg", "q", 2.5]], {"C2": "0.00"})
    with zipfile.ZipFile(path) as archive:
        parts = {name: bytearray(archive.read(name)) for name in sorted(archive.namelist())}
    part = parts[data.draw(st.sampled_from([name for name in parts if name.startswith("xl/w")]))]
    part[data.draw(st.integers(0, len(part) - 1))] = data.draw(st.sampled_from(b'<"/0Ax -'))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    with contextlib.suppress(InputError):
        assert all(record.answers for record in records_from(path, "required"))
