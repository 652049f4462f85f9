"""Arrays from files, as people save them."""

import json
import pickle
import re
import subprocess
from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from parity import ParityError
from parity.tools.explain import pairing, reading
from parity.tools.explain.readings import batch

TABLE = [[2.5, -1.0, 0.25], [0.5, 1.0, 3.0]]


@pytest.fixture
def read_given(tmp_path, pool):
    return lambda source: reading.read("predictions", str(tmp_path / source), pool.python, tmp_path)


@pytest.fixture
def read(read_given):
    return lambda source: read_given(source).array


@pytest.mark.parametrize(
    "content",
    [
        b"2.5,-1,0.25\n0.5,1,3\n",
        b"\xef\xbb\xbf2.5,-1,0.25\r\n0.5,1,3",
        b"2,5;-1;0,25\n0,5;1;3\n",
        b"2.5\t-1\t0.25\n\n\t\t\n0.5\t1\t3\n\n",
        b"# saved by numpy\n2.500e+00 -1.000e+00  2.500e-01\n5.000e-01 1.000e+00 3.000e+00\n",
        b"Logits of run 7\n\ncat,dog,bird,\n2.5, -1, 0.25,\n0.5, 1, 3,\n,,,\n",
        b",0,1,2\n0,2.5,-1.0,0.25\n1,0.5,1.0,3.0\n",
        b"0,1,2\n2.5,-1.0,0.25\n0.5,1.0,3.0\n",
        b"0,1,2,\n2.5,-1.0,0.25,\n0.5,1.0,3.0,\n",
        b";0;1;2\n;2,5;-1,0;0,25\n;0,5;1,0;3,0\n",
        b"# saved on an old Mac\r2.5,-1,0.25\r0.5,1,3\r",
        b"Run 7, final; don't edit\n\n2.5 | -1 | 0.25\n0.5 | 1 | 3\n",
        b"filename,a,b,c\n\"a; b.png\",2.5,-1,0.25\nthe 'new' one.png,0.5,1,3\n",
        b'sep=;\nID;a;b;c\n17;"2,5";"-1";"0,25"\n4;"0,5";"1";"3"\n',
        b"Logits,,\n,,\n2.5,-1,0.25\n0.5,1,3\n",
        b"Unnamed: 0,a,b,c\n0,2.5,-1,0.25\n1,0.5,1,3\n",
        b"Unnamed: 0.1,Unnamed: 0,0,1,2\n0,0,2.5,-1.0,0.25\n1,1,0.5,1.0,3.0\n",
        b"sample_id,0,1,2\n17,2.5,-1.0,0.25\n4,0.5,1.0,3.0\n",
        b"a,SampleID,b,c,file name\n2.5,17,-1,0.25,a.png\n0.5,4,1,3,b.png\n",
        b'"2,5",-1,"0,25"\n"0,5",1,3\n',
        "caf\xe9,b,c\n2.5,-1,0.25\n0.5,1,3\n".encode("cp1252"),
        "2.5\t\N{MINUS SIGN}1\t0.25\n0.5\t1\t3\n".encode("utf-16"),
    ],
)
def test_tables(read, tmp_path, content):
    (tmp_path / "t.CSV").write_bytes(content)
    assert read("t.CSV").tolist() == TABLE


def test_columns_by_name(read, tmp_path):
    (tmp_path / "t.csv").write_text("file,Logit_0,Logit_1,Label\na.png,2.5,-1,1\nb.png,0.5,1,0\n")
    assert read("t.csv:logit_*").tolist() == [[2.5, -1], [0.5, 1]]
    assert read("t.csv:label").tolist() == [1, 0]


@pytest.mark.parametrize(
    "content,message",
    [
        ("1.5,2\n3,n/a\n", "line 2, column 2 holds 'n/a'"),
        ("1.5,2\n3\n", "line 2, column 2 is empty"),
        ("label\nn/a\n1\n", "line 2, column 1 holds 'n/a'"),
        ("a,b,c\n1.5,2,\n", "line 2, column 3 is empty"),
        ("0,25\n0,5\n", "decimal comma"),
        ("0\n0.25\n0.5\n", "may be a header or data"),
        ("1,0.5\n2,0.25\n3,0.5\n4,0.5\n", "may be row numbers"),
        ("only,words\n", "no row of numbers"),
        ('"1,250",2.5\n0.5,1.5\n', "line 1, column 1 holds '1,250' but line 1, column 2 holds '2.5'"),
        ("1.250;2,5\n0,5;1,5\n", "holds '2,5' but line 1, column 1 holds '1.250'"),
        ('w\n"1,250"\n980\n', "line 2, column 1 holds '1,250', whose comma may mark decimals or thousands"),
        ("a;b\n1.250;980\n3;12\n", "line 2, column 1 holds '1.250', whose point may mark"),
        ('"1,250.5"\n2.5\n', "line 1, column 1 holds '1,250.5', which is not a number: write"),
        ("1 250;2,5\n3,5;1,5\n", "holds '1 250', which is not a number"),
        ("1_250,2.5\n", "holds '1_250', which is not a number"),
        ("1.25-\n0.5\n", "line 1, column 1 holds '1.25-'"),
        ("id\n1\n2\n", "it has only the index 'id'"),
        ("p1,p10,p2\n0.5,1.5,0.3\n", "column 'p10' comes before 'p2'"),
        ("25%\n0.5\n", "line 1, column 1 holds '25%'"),
        ("a,b\n1,250.5,2.5\n2,100.5,0.5\n", "line 2 has 3 columns, but the header on line 1 has 2"),
        ("1,2,3\n0.5,1.5,2.5\n0.1,0.7,0.3\n", "line 1, '1,2,3', may be a header or data"),
        ("id,en,fr\n0.2,0.5,0.3\n0.1,0.7,0.2\n", "column 1 is headed 'id' as an index is, but seems to hold data"),
        ("id,a,b\n1,0.5,1.5\n2,0.25,3.5\nTotal,0.75,5.0\n", "line 4 seems to be a total"),
        ("id,a,b\n1,0.5,1.5\n2,0.25,3.5\n,0.75,5.0\n", "line 4 seems to be a total"),
        ("0.5,1.5\n0.25,3.5\n1.5,-1.25\n2.25,3.75\n", "line 4 may be the total or mean"),
        ("0.5,1.5\n0.25,3.5\n1.5,-1.25\n0.75,1.25\n", "line 4 may be the total or mean"),
        ("0.5,1.5,2.0\n0.25,3.5,3.75\n", "column 3 may be the total of the others"),
        ("0,2,1\n1,0,3\n2,1,1\n", "column 1 may be row numbers"),
        ("1,0,17\n0,1,4\n0,1,99\n1,0,3\n", "column 3 is the only one that is not from 0 to 1"),
        ("cat,dog,label\n0.5,1.5,1\n", r"column 3 \('label'\) has a name that is not a class's"),
        ("0,1,label\n0.5,1.5,1\n0.2,0.7,0\n", r"column 3 \('label'\) has a name that is not a class's"),
        ("a,b,\n0.5,1.5,2\n", "column 3 has no name"),
        ('"1\n2",0.5\n', r"column 1 holds '1\\n2', which is not a number"),
        ("p0,p1,margin\n0.5,1.5,0.3\n", r"column 3 \('margin'\) is not named like the others"),
    ],
)
def test_ambiguous_tables_are_refused(read, tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ParityError, match=message):
        read("t.csv")


STRAYS = {
    "counter": np.arange(12),
    "ids": [907, 13, 55, 4, 600, 71, 28, 350, 9, 82, 41, 17],
    "labels": [2, 0, 1, 1, 0, 2, -100, 1, 0, 0, 2, 1],
    "zeros": np.zeros(12),
    "rate": np.full(12, 0.001),
    "clock": 1.7e9 + np.cumsum(np.full(12, 0.37)),
}


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_column_is_named_with_a_fix_that_works(read, tmp_path, stray, place, header):
    logits = np.random.default_rng(0).normal(size=(12, 3))
    whole = np.insert(logits, place, STRAYS[stray], axis=1)
    names = ",".join(np.insert(["cat", "dog", "owl"], place, "foo")) if header else ""
    np.savetxt(tmp_path / "t.csv", whole, delimiter=",", header=names, comments="")
    with pytest.raises(ParityError, match=f"column {place + 1} ") as error:
        read("t.csv")
    without, alone, together = re.findall(r"t\.csv:\d[-\d,]*\d", str(error.value))
    assert read(without).tolist() == logits.tolist()
    assert read(alone).tolist() == list(STRAYS[stray])
    assert read(together).tolist() == whole.tolist()


def ordinary_tables(random, rows):
    logits = 3 * random.normal(size=(rows, random.integers(2, 6)))
    one_hot = np.eye(logits.shape[1])[random.integers(logits.shape[1], size=rows)]
    yield from (logits, one_hot, 0.9 * one_hot + 0.1 / logits.shape[1], random.random(logits.shape) < 0.3)
    yield from (np.exp(logits) / np.exp(logits).sum(1, keepdims=True), random.random(logits.shape))
    yield np.column_stack([logits, np.full(rows, -np.inf), np.full(rows, -1e9)])
    yield from (one_hot.argmax(1), 3 * random.random(rows))


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 8, 32])
def test_ordinary_tables_are_not_refused(read, tmp_path, rows):
    random = np.random.default_rng(rows)
    for _ in range(10):
        for table in ordinary_tables(random, rows):
            np.savetxt(tmp_path / "t.csv", table, "%.4f", ",")
            np.testing.assert_allclose(read("t.csv"), table, atol=1e-4)


def test_a_bad_label_is_named_by_its_line(read_given, tmp_path):
    (tmp_path / "y.csv").write_text("id,label\n7,0\n\n8,inf\n")
    with pytest.raises(ParityError, match=r"y\.csv: line 4 holds inf, which is no label"):
        batch(TABLE, read_given("y.csv"), None, None, None)


@pytest.mark.parametrize(
    "content,line", [("1.5\n\n2.5\n", 2), ("p\n\n1.5\n2.5\n", 2), ('p\n1.5\n2.5\n""\n', 4), ("1.5,\n,\n2.5,\n", 2)]
)
def test_an_empty_cell_of_a_single_column_is_not_skipped(read, tmp_path, content, line):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ParityError, match=f"line {line} is empty"):
        read("t.csv")


@pytest.mark.parametrize(
    "content", [b"1.5\n2.5\n\n\n", b"Run 7\n\n1.5\n2.5\n", b"p\r\r\n1.5\r\r\n2.5\r\r\n", b"1.5\n# later\n2.5\n"]
)
def test_a_single_column_may_have_empty_lines_that_are_no_cells(read, tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert read("t.csv").tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "header,ids,complaint",
    [
        ("Dog,Cat", (7, 8), "t.csv:Cat,Dog to pair them by name"),
        ("y_dog,y_cat", (7, 8), "t.csv:y_cat,y_dog to pair them by name"),
        ("cat,dog", (8, 7), "ids in different orders"),
        ("y_cat,y_dog", (7, 8), ""),
        ("a,b", (1, 0), ""),
    ],
)
def test_two_tables_must_agree_on_their_order(read_given, tmp_path, header, ids, complaint):
    (tmp_path / "p.csv").write_text("id,p_cat,p_dog\n7,0.7,0.3\n8,0.4,0.6\n")
    (tmp_path / "t.csv").write_text(f"id,{header}\n{ids[0]},0.9,0.1\n{ids[1]},0.2,0.8\n")
    with pytest.raises(ParityError, match=complaint) if complaint else nullcontext():
        pairing.require_same_order([read_given("p.csv"), read_given("t.csv")])


def test_the_command_refuses_columns_in_another_order_until_they_are_picked(parity, tmp_path):
    (tmp_path / "p.csv").write_text("cat,dog\n0.7,0.3\n")
    (tmp_path / "t.csv").write_text("dog,cat\n0,1\n")
    refused = parity("explain", "p.csv", "t.csv", "--no-verify")
    assert refused.returncode == 2 and "write t.csv:cat,dog" in refused.stderr
    assert f"gives {-np.log(0.7):.6f}" in parity("explain", "p.csv", "t.csv:cat,dog", "--no-verify").stdout


def test_what_was_read_is_told(parity, tmp_path):
    (tmp_path / "x.csv").write_text("sample_id,Cat,Dog,Owl\n17,2.5,-1,0.25\n4,0.5,1,3\n")
    (tmp_path / "y.csv").write_text("0\n2\n")
    save_file({"w": np.ones(3, ml_dtypes.bfloat16)}, tmp_path / "w.safetensors")
    done = parity("explain", "x.csv", "y.csv", "--weight", "w.safetensors", "--no-verify", "--json", "e.json")
    assert done.stdout.splitlines()[:4] == [
        "Read:",
        "  predictions from x.csv: shape (2, 3); columns Cat, Dog, Owl; not read: sample_id",
        "  targets from y.csv: shape (2,); columns 1",
        "  weights from w.safetensors: shape (3,); bfloat16",
    ]
    assert json.loads((tmp_path / "e.json").read_text())["read"][0] == {
        "role": "predictions",
        "source": "x.csv",
        "shape": [2, 3],
        "dtype": None,
        "columns": ["Cat", "Dog", "Owl"],
        "skipped": ["sample_id"],
    }


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64])
def test_safetensors_keep_their_dtype(read_given, tmp_path, dtype):
    save_file({"a": np.array(TABLE, dtype)}, tmp_path / "t.safetensors")
    assert read_given("t.safetensors").dtype == np.dtype(dtype).name


def test_binary_formats(read, tmp_path):
    table = np.array(TABLE)
    np.save(tmp_path / "t.npy", table)
    np.savez_compressed(tmp_path / "t.npz", a=table, b=table[0])
    save_file({"a": table.astype(ml_dtypes.bfloat16)}, tmp_path / "t.safetensors")
    for source in ("t.npy", "t.npz:a", "t.safetensors"):
        assert read(source).astype(float).tolist() == TABLE
    for source, message in (
        ("t.npz", "holds several arrays"),
        ("t.npz:c", "has no array 'c'"),
        ("t.npy:a", "takes no key"),
    ):
        with pytest.raises(ParityError, match=message):
            read(source)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_bfloat16_is_read_from_numpy_s_files_and_float8_from_safetensors(read_given, tmp_path):
    table = np.array(TABLE)
    np.save(tmp_path / "b.npy", table.astype(ml_dtypes.bfloat16))
    np.savez(tmp_path / "b.npz", table.astype(ml_dtypes.bfloat16))
    save_file({"a": table.astype(ml_dtypes.float8_e4m3fn)}, tmp_path / "8.safetensors")
    found = [read_given(source) for source in ("b.npy", "b.npz", "8.safetensors")]
    assert [each.array.tolist() for each in found] == [TABLE] * 3
    assert [each.stored or each.dtype for each in found] == ["bfloat16", "bfloat16", "float8_e4m3fn"]
    np.save(tmp_path / "8.npy", table.astype(ml_dtypes.float8_e4m3fn))
    with pytest.raises(ParityError, match="lost its dtype"):
        read_given("8.npy")


@pytest.mark.long
def test_tensors_are_read_and_other_pickles_never(read, tmp_path, pool, need, monkeypatch):
    need("torch")
    monkeypatch.chdir(tmp_path)
    save = f"import torch; torch.save({{'batch': {{'logits': torch.tensor({TABLE}).bfloat16()}}, 'step': 3}}, 't.pt')"
    save += f"; x = torch.tensor({TABLE})"
    save += "; torch.save({'a': x.to(torch.float8_e4m3fn), 'b': x.to(torch.float8_e5m2)}, '8.pt')"
    subprocess.run([pool.python, "-c", save], check=True)
    logits = read("t.pt:batch.logits")
    assert (logits.dtype.name, logits.tolist()) == ("bfloat16", TABLE)
    assert read("8.pt:a").tolist() == read("8.pt:b").tolist() == TABLE
    (tmp_path / "trap.pt").write_bytes(pickle.dumps(Trap()))
    np.save(tmp_path / "trap.npy", np.array([Trap()]))
    np.savez(tmp_path / "trap.npz", np.array([Trap()]))
    for source in ("trap.pt", "trap.npy", "trap.npz"):
        with pytest.raises(ParityError, match="cannot read"):
            read(source)
    assert not (tmp_path / "sprung").exists()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.text('01.,;\t "\n\r-e#a\0', max_size=24),
    st.sampled_from(["csv", "csv", "csv:a", "csv:1-2", "npy", "npz", "safetensors"]),
)
def test_any_file_is_read_or_refused(tmp_path_factory, text, ending):
    folder = tmp_path_factory.getbasetemp()
    (folder / f"fuzzed.{ending.partition(':')[0]}").write_bytes(text.encode())
    try:
        assert reading.read("predictions", f"{folder}/fuzzed.{ending}", "", folder).array.size
    except ParityError as error:
        assert "fuzzed" in str(error)
