"""Arrays from files, as people save them."""

import pickle
import subprocess

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from parity import ParityError
from parity.explaining import reading

TABLE = [[2.5, -1.0, 0.25], [0.5, 1.0, 3.0]]


@pytest.fixture
def read(tmp_path, pool):
    return lambda source: reading.read(str(tmp_path / source), pool.python, tmp_path)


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
        b'sep=;\nID;a;b;c\n17;"2,5";"-1";"0,25"\n4;"0,5";"1";"3"\n',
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
    ],
)
def test_ambiguous_tables_are_refused(read, tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ParityError, match=message):
        read("t.csv")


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


def test_tensors_are_read_and_other_pickles_never(read, tmp_path, pool, need, monkeypatch):
    need("torch")
    monkeypatch.chdir(tmp_path)
    save = f"import torch; torch.save({{'batch': {{'logits': torch.tensor({TABLE}).bfloat16()}}, 'step': 3}}, 't.pt')"
    subprocess.run([pool.python, "-c", save], check=True)
    assert read("t.pt:batch.logits").tolist() == TABLE
    (tmp_path / "trap.pt").write_bytes(pickle.dumps(Trap()))
    np.save(tmp_path / "trap.npy", np.array([Trap()]))
    np.savez(tmp_path / "trap.npz", np.array([Trap()]))
    for source in ("trap.pt", "trap.npy", "trap.npz"):
        with pytest.raises(ParityError, match="cannot read"):
            read(source)
    assert not (tmp_path / "sprung").exists()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.text('01.,;\t "\n\r-e#a\0', max_size=24), st.sampled_from(["csv", "csv", "csv:a", "npy", "npz", "safetensors"])
)
def test_any_file_is_read_or_refused(tmp_path_factory, text, ending):
    folder = tmp_path_factory.getbasetemp()
    (folder / f"fuzzed.{ending.partition(':')[0]}").write_bytes(text.encode())
    try:
        assert reading.read(f"{folder}/fuzzed.{ending}", "", folder).size
    except ParityError as error:
        assert "fuzzed" in str(error)
