"""Which functions hide a value, and which bring a hidden one back. All others leave it plain."""

import re
from functools import lru_cache

from sqlglot import exp

from callisto_dagster.model.treatment import Treatment

_CLASSES: dict[Treatment, str] = {
    "hashed": "MD5 MD5Digest MD5NumberLower64 MD5NumberUpper64 SHA SHA2 SHA1Digest SHA2Digest CityHash64 "
    "FarmFingerprint StandardHash HashAgg Minhash",
    "counted": "Count CountIf ApproxDistinct",
    "summarised": "Sum Avg Stddev StddevPop StddevSamp Variance VariancePop Corr CovarPop CovarSamp Kurtosis "
    "Skewness LogicalAnd LogicalOr Hll",
    "encrypted": "Encrypt EncryptRaw",
    "decrypted": "Decrypt DecryptRaw",
    "encoded": "Base64Encode ToBase64 ToBase32 Hex LowerHex Compress",
    "decoded": "Base64DecodeBinary Base64DecodeString TryBase64DecodeBinary TryBase64DecodeString FromBase64 "
    "FromBase32 HexDecodeString TryHexDecodeBinary TryHexDecodeString Unhex DecompressBinary "
    "DecompressString Decode",
}
BY_CLASS: dict[type, Treatment] = {
    getattr(exp, name): treatment for treatment, names in _CLASSES.items() for name in names.split()
}
# The first that fits counts.
_NAMES: dict[Treatment, re.Pattern[str]] = {
    "decrypted": re.compile(r"decrypt|unencrypt|detokeni[sz]e|unmask|unhash"),
    "hashed": re.compile(r"(?<!geo)hash(?!tag)|^sha\d|^md5|^crc32|^hmac|^digest$"),
    "encrypted": re.compile(r"encrypt"),
    "masked": re.compile(r"^mask"),
    "decoded": re.compile(r"(base64|hex)_?decode|^unbase64|^from_(base64|hex)"),
    "encoded": re.compile(r"(base64|hex)_?encode|^(to_)?base64"),
}


@lru_cache(4096)
def by_name(name: str) -> Treatment:
    """For a function that sqlglot does not know, by its name in lower case.

    >>> [by_name(name) for name in ("xxhash64", "pgp_sym_encrypt", "aes_decrypt", "st_geohash")]
    ['hashed', 'encrypted', 'decrypted', 'plain']
    """
    return next((treatment for treatment, pattern in _NAMES.items() if pattern.search(name)), "plain")
