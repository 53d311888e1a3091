import pytest

import dcam
from dcam.data.table import list_table

CLEAN = {"a.jpg": (("cat",), "train"), "b é.jpg": (("dog",), "train"), "sub/c.jpg": (("cat",), "test")}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in CLEAN:
        (tmp_path / name).touch()

    def listing(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return list_table(tmp_path / "t.csv")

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
