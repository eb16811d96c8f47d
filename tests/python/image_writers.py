"""Writers for the variants of PNG, BMP and TIFF that Pillow does not write."""

import struct
import zlib

import numpy as np


def packed_rows(samples, bits, order=">"):
    """Each row of an array as bytes, with samples of so many bits."""
    rows = samples.reshape(len(samples), -1)
    if bits % 8 == 0:
        return [row.astype(row.dtype.newbyteorder(order)).tobytes() for row in rows]
    digits = (rows[..., None] >> np.arange(bits)[::-1] & 1).astype(np.uint8)
    return [np.packbits(row).tobytes() for row in digits]


def png_chunk(name, body=b""):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(samples, bits, colour_type, interlaced=False, before=b"", after=b"", size=None):
    """`before` and `after` are chunks that go around the pixels."""
    passes = [samples]
    if interlaced:
        grids = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4)]
        grids += [(2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
        passes = [samples[top::down, left::across] for top, down, left, across in grids]
    rows = [b"\0" + row for part in passes if part.size for row in packed_rows(part, bits)]
    size = size or samples.shape[1::-1]
    header = png_chunk(b"IHDR", struct.pack(">II5B", *size, bits, colour_type, 0, 0, interlaced))
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + png_chunk(b"IEND")


def bmp_rows(samples, bits):
    return b"".join(row + bytes(-len(row) % 4) for row in packed_rows(samples, bits, "<"))


def bmp(pixels, width, height, bits, version=40, compression=0, palette=(), masks=()):
    """`version` is the header's length. The rows go from the top if the height is negative."""
    if version == 12:
        header = struct.pack("<I4H", version, width, height, 1, bits)
    else:
        fields = (version, width, height, 1, bits, compression, len(palette))
        header = struct.pack("<IiiHHI12xI4x", *fields)[:version]
        header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(version, b"\0")
    header += b"".join(bytes(colour[::-1]) + bytes(version != 12) for colour in palette)
    offset = 14 + len(header)
    return b"BM" + struct.pack("<I4xI", offset + len(pixels), offset) + header + pixels


def tiff(samples, photometric=1, bits=None, order="<", tile=None, planar=False, tags=None):
    """In deflated strips of five rows, or tiles. `tags` replace those that it would write."""
    height, width, channels = np.atleast_3d(samples).shape
    bits = bits or 8 * samples.itemsize
    samples = np.atleast_3d(samples)
    down, across = tile or (5, width)
    if tile:
        samples = np.pad(samples, [(0, -height % down), (0, -width % across), (0, 0)])
    blocks = [
        zlib.compress(b"".join(packed_rows(plane[y : y + down, x : x + across], bits, order)))
        for plane in (np.moveaxis(samples, 2, 0) if planar else [samples])
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
    sizes = [len(block) for block in blocks]
    offsets = np.cumsum([8, *sizes[:-1]]).tolist()
    layout = {273: offsets, 278: [down], 279: sizes}
    if tile:
        layout = {322: [across], 323: [down], 324: offsets, 325: sizes}
    entries = {256: [width], 257: [height], 258: [bits], 259: [8], 262: [photometric]}
    entries |= {277: [channels], 284: [1 + planar], 339: [1 + "uif".index(samples.dtype.kind)]}
    entries |= layout | (tags or {})

    body = b"".join(blocks)
    directory = struct.pack(f"{order}H", len(entries))
    for tag, values in sorted(entries.items()):
        code, letter = (3, "H") if max(values) < 2**16 else (4, "I")
        value = struct.pack(f"{order}{len(values)}{letter}", *values)
        if len(value) > 4:
            body, value = body + value, struct.pack(f"{order}I", 8 + len(body))
        directory += struct.pack(f"{order}HHI4s", tag, code, len(values), value)
    magic = b"II*\0" if order == "<" else b"MM\0*"
    return magic + struct.pack(f"{order}I", 8 + len(body)) + body + directory + bytes(4)
