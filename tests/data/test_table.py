import pytest

import dcam
from dcam.data.labels import TableRules
from dcam.data.table import list_table

CLEAN = {"a.jpg": (("cat",), "train"), "b é.jpg": (("dog",), "train"), "sub/c.jpg": (("cat",), "test")}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in CLEAN:
        (tmp_path / name).touch()

    def listing(text, encoding="utf-8", **columns):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return list_table(tmp_path / "t.csv", TableRules(columns=columns))

    return listing


@pytest.mark.parametrize(
    "text",
    [
        "file,label,split\na.jpg,cat,train\nb é.jpg,dog,train\nsub/c.jpg,cat,test\n",
        "\ufeffFile;LABEL;Split\r\na.jpg;cat;Train\r\n\r\n;;\r\nb é.jpg;dog;TRAIN\r\nsub\\c.jpg;cat;val",
        "My photos, 2026\n\nsplit\tnote\tclass\tFile name\ntrain\t\tcat\t./a.jpg\n"
        "train\tx\tdog\tb é.jpg\ntest\t\tcat\tsub/c.jpg\n",
        'sep=,\r,file,label,split,,\r0, "a.jpg", cat\xa0,train\r'
        "1,b é.jpg,dog,train\r2,sub/c.jpg,cat,test\r2,sub/c.jpg,Cat,test",
        "file,label,split\na.jpg,cat,train\nfile,label,split\n"
        "b é.jpg,dog,train\nsub/c.jpg,cat,test\nTotal,3,\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    listing = read(text)
    assert {entry.name: (entry.labels, entry.split) for entry in listing.entries} == CLEAN
    assert listing.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "rows",
    [
        "a.jpg,cat;dog",
        "a.jpg,dog | cat",
        'a.jpg,"cat, dog"',
        "a.jpg,cat,dog",
        "a.jpg,cat\na.jpg,dog",
        "a.jpg,\"['cat', 'dog']\"",
    ],
)
def test_several_labels(read, rows):
    listing = read(f"file,label\n{rows}\nb é.jpg,dog\nsub/c.jpg,\n")
    assert [entry.labels for entry in listing.entries] == [("cat", "dog"), ("dog",), ()]


def test_a_comma_inside_a_name_and_numbers_in_numeric_order(read):
    assert read('file,label\na.jpg,"tench, Tinca"\nb é.jpg,dog').classes == ["dog", "tench, Tinca"]
    assert read("file,label\na.jpg,10\nb é.jpg,2.0\nsub/c.jpg,2").classes == ["2", "10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,cat\nb é.jpg,dog", "no header"),
        ("file,label\nx.jpg,cat", "none of its files exists"),
        ("file,label\na.jpg,cat\n\nb é.jpg,\nsub/c.jpg,dog", "line 4: b é.jpg has no label"),
        ("file,label,split\na.jpg,cat,train\nb é.jpg,dog,", "line 3: the split is ''"),
        ("file,label,split\na.jpg,cat,train\na.jpg,cat,test", "also on line 2, with another split"),
        ('file,label\na.jpg,"cat\nb é.jpg,dog\n', "quote left open"),
        ("file,label,split\na.jpg,cat,dog,train", "more cells than the header"),
        (
            "file,label\na.jpg,cat\nb é.jpg,dog\nsub/c.jpg,cat dog",
            "line 4: 'cat dog' could be one label or several",
        ),
    ],
)
def test_an_ambiguous_table_names_the_cause(read, text, message):
    with pytest.raises(dcam.DcamError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(dcam.DcamError, match="not UTF-8"):
        read("file,label\nb é.jpg,dog", encoding)


@pytest.mark.parametrize(("on_disk", "in_table"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_an_accent_in_a_file_name_may_be_composed_or_not(tmp_path, on_disk, in_table):
    for name in (on_disk, "b"):
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "t.csv").write_text(f"file,label\n{in_table}.png,cat\nb.png,dog\n", encoding="utf-8")
    listing = list_table(tmp_path / "t.csv")
    assert not listing.missing and all(entry.files[0].exists() for entry in listing.entries)


@pytest.fixture
def labelled(tmp_path, warned):
    """Reads a table with these label cells. Returns each photo's labels, and the warnings."""

    def read(cells, separator=",", **rules):
        warned.clear()
        for number in range(len(cells)):
            (tmp_path / f"{number}.png").touch()
        rows = [f"file{separator}label", *(f"{n}.png{separator}{cell}" for n, cell in enumerate(cells))]
        (tmp_path / "t.csv").write_text("\n".join(rows))
        listing = list_table(tmp_path / "t.csv", TableRules(**rules))
        return ["+".join(entry.labels) for entry in listing.entries], " ".join(warned)

    return read


@pytest.mark.parametrize(
    ("names", "separator"),
    [
        (["maillot", "maillot, tank suit"], ","),
        (["maillot", "maillot, tank suit", "tench, Tinca tinca", "crane"], ","),
        (["Tomato, healthy", "Potato, healthy"], ","),
        (["Tomato, healthy", "Potato, healthy", "Tomato, blight", "Potato, blight", "leaf"], ","),
        (["0,5", "1,5"], ";"),
        (["0", "0,5", "1", "1,5", "5"], ";"),
    ],
)
def test_commas_inside_names_do_not_split_them_unless_the_flag_says_so(labelled, names, separator):
    cells = [f'"{name}"' for name in names]
    labels, said = labelled(cells, separator)
    assert labels == names and "is read as one label; --label_separator=," in said
    labels, said = labelled(cells, separator, label_separator=",")
    assert labels == ["+".join(sorted(map(str.strip, name.split(",")))) for name in names] and not said


def test_commas_between_labels_split_them_unless_the_flag_says_not(labelled):
    cells = ['"cat,dog"', "cat", "dog"]
    labels, said = labelled(cells)
    assert labels == ["cat+dog", "cat", "dog"] and "several labels; --label_separator=none" in said
    assert labelled(cells, label_separator="none") == (["cat,dog", "cat", "dog"], "")
    assert labelled(["cat dog", "cat", "dog"], label_separator="space") == (["cat+dog", "cat", "dog"], "")


def test_labels_that_differ_in_case(labelled):
    labels, said = labelled(["a", "A", "b"])
    assert labels == ["a", "A", "b"] and "two classes; --label_case=ignore" in said
    labels, said = labelled(["cat", "cat", "Cat", "dog"])
    assert labels == ["cat", "cat", "cat", "dog"] and "one class; --label_case=keep" in said
    assert labelled(["cardigan", "Cardigan"], label_case="keep") == (["cardigan", "Cardigan"], "")
    assert labelled(["a", "a", "A", "b"], label_case="ignore") == (["a", "a", "a", "b"], "")


def test_a_note_in_an_unheaded_column_is_no_label(labelled):
    labels, said = labelled(["cat,check this", "cat", "dog"])
    assert labels == ["cat", "cat", "dog"] and "line 2: 'check this' is under no heading" in said
    assert labelled(["cat,bird", "dog"], label_separator=",") == (["bird+cat", "dog"], "")


def test_one_file_under_two_paths_is_one_photo(read, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "sub")
    for other in (tmp_path / "sub/c.jpg", "link/c.jpg", f"../{tmp_path.name}/sub/c.jpg"):
        assert len(read(f"file,label\nsub/c.jpg,cat\na.jpg,dog\n{other},cat").entries) == 2
        with pytest.raises(dcam.DcamError, match="also on line 2, with another split"):
            read(f"file,label,split\nsub/c.jpg,cat,train\na.jpg,dog,train\n{other},cat,test")


def test_the_commands_take_the_label_flags(cli, refusal, photos, tmp_path):
    rows = (f"{path},{'Cat' if path.parent.name == 'red' else 'cat'}" for path in photos.glob("*/*"))
    (tmp_path / "t.csv").write_text("\n".join(["file,label", *rows]))
    command = ["prepare", "csv", f"--source={tmp_path}/t.csv", f"--out={tmp_path}/out"]
    assert "unknown label_case" in refusal(*command, "--label_case=upper")
    assert "2 classes" in cli(*command, "--label_case=keep").out
    assert "is not a table" in refusal("train", f"--data={photos}", command[-1], "--label_separator=none")


@pytest.mark.parametrize(
    ("heading", "cells", "part", "expected"),
    [
        ("scene", "x x y", "group", ["x", "x", "y"]),
        ("Group_ID", "1 1 2", "group", ["1", "1", "2"]),
        ("partition", "train train test", "split", ["train", "train", "test"]),
        ("stage", "train train val", "split", ["train", "train", "test"]),
        ("degraded_file", "sub/c.jpg a.jpg a.jpg", "degraded", ["c.jpg", "a.jpg", "a.jpg"]),
        ("night", "sub/c.jpg a.jpg a.jpg", "degraded", ["c.jpg", "a.jpg", "a.jpg"]),
    ],
)
def test_a_column_that_looks_like_a_missing_part_stops_until_it_is_named(
    read, heading, cells, part, expected
):
    rows = (
        f"{name},{labels[0]},{cell}"
        for (name, (labels, _)), cell in zip(CLEAN.items(), cells.split(), strict=True)
    )
    text = "\n".join([f"file,label,{heading}", *rows])
    with pytest.raises(dcam.DcamError, match=f"--columns={part}={heading},"):
        read(text)
    found = [getattr(entry, part) for entry in read(text, **{part: heading}).entries]
    assert [getattr(each, "name", each) for each in found] == expected
    assert not any(getattr(entry, part) for entry in read(text, **{part: "none"}).entries)


def test_the_command_names_columns_and_says_which_it_used(cli, refusal, photos, tmp_path):
    rows = (f"{n},{path},{path.parent.name},{path}" for n, path in enumerate(sorted(photos.glob("*/*"))))
    (tmp_path / "t.csv").write_text("\n".join(["id,img,species,origin", *rows]))
    command = ["prepare", "csv", f"--source={tmp_path}/t.csv", f"--out={tmp_path}/out"]
    assert "--columns=file=HEADING" in refusal(*command)
    assert "--columns=label=species" in refusal(*command, "--columns=file=img")
    assert "PART=HEADING" in refusal(*command, "--columns=img")
    printed = cli(*command, "--columns=file=img,label=species")
    assert "file: img; label: species; not used: id, origin" in printed.err and "3 classes" in printed.out


@pytest.mark.parametrize("classes", [["label1", "label2", "label3"], ["sky", "cat", "10"]])
@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1", "-1"), ("TRUE", "FALSE"), ("1.0", "")])
def test_columns_of_1_and_0_are_a_class_each(read, classes, yes, no):
    rows = (
        f"{name},{row}".replace("+", yes).replace("_", no)
        for name, row in zip(CLEAN, ["+,+,_", "_,_,+", "_,_,_"], strict=True)
    )
    listing = read("\n".join([",".join(["file", *classes]), *rows]))
    assert listing.classes == classes
    assert [set(entry.labels) for entry in listing.entries] == [set(classes[:2]), {classes[2]}, set()]


def test_a_clean_photo_may_have_several_partners(read):
    entries = read("file,degraded\na.jpg,b é.jpg\na.jpg,sub/c.jpg\nsub/c.jpg,a.jpg").entries
    assert [(e.degraded.name, e.group) for e in entries] == [
        ("b é.jpg", "a.jpg"),
        ("c.jpg", "a.jpg"),
        ("a.jpg", ""),
    ]
