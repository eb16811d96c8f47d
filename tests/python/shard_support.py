"""What the tests of WebDataset and TFRecord share."""

import csv
import hashlib
import io

import numpy as np
import pytest
from PIL import Image

import gpufeed
from support import assert_same, assert_says


def encoded(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def decoded(data):
    return np.array(Image.open(io.BytesIO(data)).convert("RGB"))


def as_array(data):
    return np.frombuffer(data, np.uint8)


def read_field(dataset, field, batch_size=1, device="cpu"):
    """Each sample's array, in stored order, from a shuffled epoch. Padding must be zeros."""
    is_padded = f"{field}_length" in dataset.fields
    fields = [field, f"{field}_length"] if is_padded else [field]
    found = {}
    with dataset.loader(batch_size, fields=fields, device=device) as loader:
        for batch in loader:
            arrays = list(batch[field].numpy())
            if is_padded:
                lengths = batch[fields[1]].numpy()
                assert not any(array[n:].any() for array, n in zip(arrays, lengths, strict=True))
                arrays = [array[:n] for array, n in zip(arrays, lengths, strict=True)]
            found.update(zip(batch.indices, arrays, strict=True))
    return [np.asarray(found[row]) for row in range(len(dataset))]


def assert_field(dataset, field, expected, batch_size=1, device="cpu"):
    found = read_field(dataset, field, batch_size, device)
    for row, (array, wanted) in enumerate(zip(found, expected, strict=True)):
        assert_same(array, wanted, f"{field} of sample {row}")


def assert_refused(source, *phrases, error=gpufeed.DataError, **options):
    with pytest.raises(error) as caught:
        gpufeed.open(source, device="cpu", **options)
    assert_says(caught, *phrases)


def assert_bad_sample(dataset, row, *phrases):
    with pytest.raises(gpufeed.DataError) as caught:
        dataset[row]
    assert_says(caught, *phrases)


def expected_rows(outside_data, folder):
    """From each file to its rows of EXPECTED.tsv, by field."""
    files = {}
    with (outside_data / "formats/EXPECTED.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            if row["path"].startswith(f"{folder}/"):
                files.setdefault(outside_data / "formats" / row["path"], {})[row["field"]] = row
    assert files
    return files


def digest(pieces):
    return hashlib.sha256(b"".join(bytes(piece) for piece in pieces)).hexdigest()
