"""What a file is, by its first bytes."""

import re
from collections.abc import Sequence

# A table may begin with an id such as PKD1, PAR1 or ORC, so the bytes after those count too.
_BINARY = rb"[^\t\n\r -~]"
COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_BY_BYTES = {
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1" + _BINARY,
    "feather": rb"ARROW1\0\0",
    "arrow stream": rb"\xff\xff\xff\xff",
    "pickle": rb"\x80[\x02-\x05]",
    "Feather version 1": rb"FEA1\0",
    "HDF5": rb"\x89HDF",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb"(?s).{8}DUCK.\0",
    "ORC": rb"ORC(?s:.{0,12})[\0-\x08]",
    "Avro": rb"Obj\x01",
    "R's RDS or RData": rb"RD[XAB][23]\n|[XB]\n\0\0\0[\x02\x03]|A\n[23]\n\d{6}\n",
    "MATLAB's MAT": rb"MATLAB \d\.\d MAT-file",
    "Stata's DTA": rb"<stata_dta>",
    "SPSS's SAV": rb"\$FL[23]@",
    "safetensors": rb'(?s).{4}\0{4}\{"',
    "graph-tool's GT": rb"\xe2\x9b\xbe gt",
    "Excel's old XLS, or a workbook with a password": rb"\xd0\xcf\x11\xe0",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "tar": rb"(?s).{257}ustar(\0|  \0)",
    "compress's .Z": rb"\x1f\x9d",
    "Snappy": rb"\xff\x06\0\0sNaPpY",
    "PDF": rb"%PDF-\d",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a(?s:.{0,6})" + _BINARY,
    **{f"{name} inside another compression": magic for name, magic in COMPRESSIONS.items()},
}
_PROLOGUE = rb"(?s)(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE[^>]*>\s*)*"
_COMMENTS = rb"(?:(?:[#%]|//|```)[^\n]*\n\s*|/\*(?s:(?!\*/).)*\*/\s*)*"
_BY_LETTERS = {
    "matrix": rb"(?i)%%matrixmarket",
    "graphml": _PROLOGUE + rb"<graphml\b",
    "GEXF": _PROLOGUE + rb"<gexf\b",
    "HTML": rb"(?i)<!doctype html|<html[\s>]|<table[\s>]",
    "XML": rb"<\?xml\s",
    "RDF": rb"@prefix \S*: |<[^\s>]+> <[^\s>]+> [^\n]+ \.\s",
    "GML": _COMMENTS + rb"(?:(?:Creator|Version) [^\n]*\n\s*)*graph\s*\[\s",
    "Graphviz's DOT": _COMMENTS + rb'(?:strict\s+)?(?:di)?graph\s*(?:\w+\s*|"[^"]*"\s*)?\{\s',
    "Pajek": _COMMENTS + rb"(?i:\*(?:vertices\s+\d|network\b))",
    "GUESS's GDF": rb"nodedef>",
    "Weka's ARFF": _COMMENTS + rb"(?i:@relation\s)",
    "a pointer of Git LFS, whose file has not been fetched": rb"version https://git-lfs",
    # Lists of active features are one object too, but all its values are lists.
    "json lines": _COMMENTS
    + rb"""(?:\{\s*["'][^\r\n]*\},?[ \t]*[\r\n]\s*\{|\{\s*"[^"]*"\s*: *[^\s[{][^\r\n]*\}\s*$)""",
    "json": _COMMENTS + rb"""(?:\{\s*["'}]|\[\s*(?:[][{"']|-?[\d.]+\s*,))""",
    "Python's text for tuples": rb"\[\([^()\n]+,[^()\n]+\), |\([^()\n]+,[^()\n]+\),?\s+\(",
    "networkx": _COMMENTS + rb"[^\s,]+[ \t,][^\s,]+[ \t,]\{(?:'[^\r\n]*)?\}[ \t]*(?:[\r\n]|$)",
}
_BY_MEMBER = {
    "excel": r"xl/workbook\.xml",
    "Excel's binary XLSB": r"xl/workbook\.bin",
    "torch's .pt, which is a pickle": r".*/data\.pkl",
    "OpenDocument": r"META-INF/manifest\.xml",
    "a document of Word or PowerPoint": r"\[Content_Types]\.xml",
    "Apple's Numbers": r"Index/.*\.iwa",
    "npz": r".*\.npy",
}

TABLES = (
    "text",
    "parquet",
    "feather",
    "arrow stream",
    "json lines",
    "excel",
    "graphml",
    "networkx",
)
OTHERS = ("json", "npy", "npz", "matrix")


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in COMPRESSIONS.items() if re.match(magic, start)), None)


def of_members(names: Sequence[str]) -> str | None:
    """The format that a zip with these members is, if it is no mere archive."""
    for kind, pattern in _BY_MEMBER.items():
        if any(re.fullmatch(pattern, name) for name in names):
            return kind
    return None


def of_start(start: bytes) -> str:
    """One of `TABLES` or `OTHERS`, or the name of a format that is not read."""
    letters = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    for magics, where in (_BY_BYTES, start), (_BY_LETTERS, letters):
        for kind, magic in magics.items():
            if re.match(magic, where):
                return kind
    return "text"
