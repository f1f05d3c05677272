"""Finds the credentials that their own form, or their position in a URL, command or call, gives away."""

import re
from dataclasses import dataclass
from functools import cached_property

from callisto_dagster.model.secrets.names import NAME_END


@dataclass(frozen=True)
class Shape:
    # A pattern for Rust that matches wherever `pattern` does, in plain text and inside JSON.
    cue: str
    # Its last group that matched is the credential.
    pattern: str
    # Whether to put what stands in its place between double quotes.
    quoted: bool = False

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.IGNORECASE)


_BLANK = r"(?:\s|\\+[nrt])"
_TEXT = r"'(?:[^'\\]|\\.|''){0,2000}+'"
_SECRET_TEXT = r"n?'((?:[^'\\]|\\.|''){1,2000}+)'"
_QUOTED = rf"""(?:{_SECRET_TEXT}|\\*"([^"\\]{{1,2000}}))"""
_ARGUMENT = rf"""(?:{_QUOTED}|(?![-$])([^\s'"\\;]+))"""
_IN_URL = r"""[^\s'"\\]"""


def _option(programs: str, option: str, value: str = _ARGUMENT) -> Shape:
    """An option that holds a password for these programs, and something else for others."""
    return Shape(
        rf"(?:{programs})(?:{_BLANK}|[\x22'],).*-",
        rf"\b(?:{programs})(?=\s|',)(?:[^\n|;]|\\\n){{0,500}}?[\s'](?-i:{option})(?:', )?{value}",
    )


def _token(prefix: str, rest: str) -> Shape:
    return Shape(f"(?-i:{prefix}){rest}", rf"(?<![a-z0-9])((?-i:{prefix}){rest})")


SHAPES = (
    Shape("private key", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[\w+/=\s\\:,.*]|-(?!--))+)"),
    Shape(
        r'"environment(?:variables|-properties)',
        r'"environment(?:Variables|-properties)"\s*:\s*[\[{]([^\]]*)',
    ),
    # URLs and connection strings.
    Shape(
        r"://[^\s/\x22]*:[^\s\x22]*@",
        r"""://[^\s/:@'"\[]{0,256}:(?!\d+[/;?,])"""
        r"""(?:((?:(?!://)[^\s'"?;]){1,2000})|((?:(?!://)[^\s'"]){1,256}?))(?=@[\w\[/])""",
    ),
    Shape(
        r"https?://[a-z0-9_.~%+=-]{7,}(?::x-oauth-basic|:)?@",
        r"https?://([\w.~%+=-]{7,2000}+)(?::x-oauth-basic|:|:\*\*\*)?@"
        r"(?!dev\.azure\.com|bitbucket\.org|[\w.-]+\.windows\.net)",
    ),
    Shape(
        r"[?&](?:key|code|auth|jwt|sas)=",
        r"""[?&](?:key|code|auth|jwt|sas)=(?=[a-z_-]*+\d|[a-z]{12})([\w.%+/=-]{7,})""",
    ),
    Shape(
        r"oracle:(?:[a-z0-9]+:|//)[^\s@]*/",
        r"""oracle:(?:\w+:|//)[\w$#\[\]]{1,128}/(\\*"[^"]{1,256}"|[^\s'"]{1,256})(?=@)""",
    ),
    Shape(
        rf"(?:sqlplus|sqlldr|expdp|impdp|rman)(?:{_BLANK}|\x22,)[^/]*/",
        r"""\b(?:sqlplus|sqlldr|expdp|impdp|rman)(?:\s+-\w+|\s+target){0,9}\s+(?:userid=)?['"]?"""
        r"""[\w$#]+/([^\s@'";]{1,256})""",
    ),
    Shape(
        r"/[^\s\x22/]+@(?://|[a-z0-9_.-]+:[0-9])",
        r"""(?<![^\s'"=(])[\w$#]{1,128}/([^\s'"/]{1,256})@(?://|(?!sha256)[a-z][\w.-]{0,200}:\d{4}\b)""",
    ),
    # Without quotes, the slash and the stars would open a comment in SQL.
    Shape(
        rf"conn(?:ect)?{_BLANK}+[^\s/]+/", r"""\bconn(?:ect)?\s+[\w$#]+/([^\s/@'"]{1,256})@""", quoted=True
    ),
    Shape(
        r":[^\s\x22]+@(?:tcp\(|unix\(|[a-z0-9_.-]+(?::[0-9]|/))",
        r"""(?<![^\s'"=(])(?!jdbc:|mailto:)[\w.-]{1,64}:(?!//)([^\s'"/]{1,256})@"""
        r"(?:tcp\(|unix\(|(?!sha256)[a-z][\w.-]{0,200}(?::\d{2,5}\b|/))",
    ),
    Shape(r"hooks\.slack\.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]+)"),
    Shape(
        r"/api/webhooks/|/webhookb2/",
        rf"(?:discord(?:app)?\.com/api/webhooks|\.office\.com/webhookb2)/({_IN_URL}+)",
    ),
    Shape(r"api\.telegram\.org/bot", r"api\.telegram\.org/bot([\w:-]+)"),
    Shape(r"bearer ", r"\bbearer +(?=[a-z_.-]*+\d|[\w.-]{20}|(?-i:(?<=Bearer ))[\w.-]{12})([\w.~+/=-]{7,})"),
    # SQL.
    Shape(
        rf"identified{_BLANK}+(?:by|with|via)",
        r"\bidentified\s+(?:(?:with|via)\s+'?\w+'?\s+(?:by|as|using)|by(?:\s+(?:password|values))?)\s+"
        + _QUOTED,
    ),
    Shape(
        rf"identified{_BLANK}+by",
        r"""\b(?:user|role|to)\s+(?:if\s+not\s+exists\s+)?(?!is\b|be\b)\S{1,200}\s+identified\s+by\s+"""
        r"""(?!(?:password|values|random|the|an?|its)\b)([^\s'"\\;,)]+)""",
    ),
    Shape(rf"identified{_BLANK}+by", rf"\bidentified\s+by\s+{_TEXT}\s+replace\s+{_QUOTED}"),
    Shape(rf"password{_BLANK}+for", rf"\bset\s+password\s+for\s+\S{{1,200}}\s*=\s*{_QUOTED}"),
    Shape(r"(?:password|passphrase)\(n?'", rf"\b(?:password|(?:en|de)cryptbypassphrase)\({_SECRET_TEXT}"),
    Shape(
        r"(?:en|de)crypt(?:_raw|_bytea)?\(",
        r"\b(?:pgp_sym_|aes_|try_|try_aes_)?(?:en|de)crypt(?:_raw|_bytea)?\("
        rf"(?!'aes)(?:[^,()']|{_TEXT}|\([^()]{{0,200}}\)){{1,200}}+,\s*{_SECRET_TEXT}",
    ),
    Shape(
        r"(?:s3|gcs|oss)\(",
        rf"\b(?:s3|gcs|oss)\(\s*{_TEXT}\s*,\s*'[A-Z0-9*]{{3,}}+'(?<!csv')(?<!parquet')\s*,\s*"
        r"'([\w/+=]{7,})'",
    ),
    Shape(
        r"(?:mysql|postgresql|mongodb|remote|remotesecure)\(",
        rf"\b(?:mysql|postgresql|mongodb|remote(?:secure)?)\((?:\s*{_TEXT}\s*,){{4}}\s*{_SECRET_TEXT}",
    ),
    Shape(r"openrowset", rf"\bopenrowset\s*\(\s*{_TEXT}\s*,\s*{_TEXT}\s*;\s*{_TEXT}\s*;\s*{_SECRET_TEXT}"),
    # Stores of format 1 may hold a password in doubled quotes beside the mask that was meant for it.
    Shape(r"'\*\*\*'[a-z0-9]", r"'\*\*\*'(?!\*)(\w[^']{0,2000})''"),
    # Programs and their settings files.
    Shape(
        rf"""\({_BLANK}*\\*["'][a-z0-9_.-]*{NAME_END}\\*["']{_BLANK}*,""",
        r"(?:option|set|conf|config|put|property|setdefault|env|var|environ\.get|header)\("
        rf"""\s*\\*["'][\w.-]{{0,200}}?{NAME_END}\\*["']\s*,\s*{_QUOTED}""",
    ),
    Shape(r"auth(?: ?= ?)?\(", rf"""auth(?: ?= ?)?\(\s*\\*["'][^"']{{0,200}}["']\s*,\s*{_QUOTED}"""),
    Shape(rf"{NAME_END}>", rf"<[\w.-]{{0,200}}?{NAME_END}>([^<\s]{{1,2000}})</"),
    Shape(rf"{NAME_END}</name>", rf"{NAME_END}</name>\s*<value>([^<]{{1,2000}})"),
    Shape(
        rf"""{NAME_END}\\*["']{_BLANK}+value=""",
        rf"""{NAME_END}\\*["']\s+value={_QUOTED}""",
    ),
    Shape(
        r"""(?:password|secretkey|apikey)\(\\*["']""",
        rf"\.(?:set|with)?(?:password|secretkey|apikey)\({_QUOTED}",
    ),
    Shape(r"login \S+\s+password", r"\bmachine\s+\S{1,200}\s+login \S{1,200}\s+password\s+(\S+)"),
    Shape(r"(?-i:_KEY)=[a-z0-9]{20}", r"(?-i:_KEY)=(?=[a-z]*+\d)([a-z0-9]{20,})"),
    _option("mysql|mysqldump|mysqladmin|mysqlimport|mariadb", "-p"),
    _option(
        "sshpass|beeline|mongo|mongosh|mongodump|mongoexport|mongoimport|cqlsh|docker login|az login",
        r"-p\s*",
    ),
    _option("sqlcmd|bcp|osql|isql", r"-P\s*"),
    _option("redis-cli", r"-a\s+"),
    _option("ldapsearch|vsql", r"-w\s+"),
    _option("curl", r"(?:-u\s*|--user[\s=]*)", r"""\\*['"]?[^\s:'"]{0,200}:(?!\$)([^\s'"\\]+)"""),
    _option("lftp", r"-u\s+", r"[^\s,]{1,200}," + _ARGUMENT),
    _option("smbclient", r"-U\s*", r"[^\s%]{1,200}%" + _ARGUMENT),
    _option("openssl", r"-pass(?:in|out)?\s+pass:"),
    Shape("--password-stdin", rf"\becho\s+{_ARGUMENT}\\*\x22?\s*\|[^\n|]{{0,200}}--password-stdin"),
    # Keys that their issuers mark with a prefix.
    Shape(
        r"(?-i:A[KS]IA[A-Z0-9]{16})", r"""(?-i:A[KS]IA[A-Z0-9]{16})[\s\\'",:]{1,9}([\w/+]{40})(?![\w/+])"""
    ),
    _token("A[KS]IA[A-Z0-9]{16}", ""),
    _token(
        "gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|[sr]k_live_|sk-ant-|sk-proj-|AIza|GOCSPX-",
        "[a-z0-9_-]{16,}",
    ),
    _token(r"ya29\.|hvs\.|dbt[cu]_|pypi-AgE|dckr_pat_", "[a-z0-9_.-]{30,}"),
    _token("sk-|hf_|npm_|shpat_", "[a-z0-9]{32,}"),
    _token("dapi", "[0-9a-f]{32}"),
    _token(r"SG\.", r"[a-z0-9_-]{22}\.[a-z0-9_-]{43}"),
    _token("eyJ", r"[a-z0-9_-]{8,2000}\.eyJ[a-z0-9_-]{8,}\.[a-z0-9_-]*"),
)
