"""Classifies a question by its outline: its words without articles, and with `@` in place of each name."""

import re
from enum import StrEnum, auto


class Intent(StrEnum):
    drop = auto()
    rename = auto()
    retype = auto()
    downstream = auto()
    upstream = auto()
    lineage = auto()
    why = auto()
    freshness = auto()
    regressions = auto()
    compare = auto()
    history = auto()
    owner = auto()
    tagged = auto()
    unused = auto()
    coverage = auto()
    pull_request = auto()
    pull_requests = auto()
    working_tree = auto()
    show = auto()
    # Understood, and not something that Callisto can say or do.
    unsupported = auto()


CHANGES = (Intent.drop, Intent.rename, Intent.retype)
DIRECTIONS = (Intent.downstream, Intent.upstream, Intent.lineage)
ABOUT_JOBS = (Intent.regressions, Intent.compare, Intent.history)


def cues(*patterns: str) -> re.Pattern[str]:
    """One pattern that matches any of these, as whole words."""
    return re.compile(rf"(?<!\S)(?:{'|'.join(patterns)})(?!\S)")


BE = r"(?:(?:is|are|was|were|be|being|been|gets?|got|getting|has|have|had|to|will|would|should) )*"


# In "A consumes B" and "B feeds A", A is downstream of B.
_CONSUMES = (
    r"(?:depend|rel[yi]|lean|sit|hang|draw|reliant)\w* (?:on top of|on|upon|off of|off|from)|us"
    r"(?:e|es|ing)|read(?:s|ing)?(?: from)?|consum(?:e|es|ing)"
    r"|quer(?:y|ies|ying)|referenc(?:e|es|ing)|refers? to|(?:select|pull|tak)(?:e|s|es|ing)?"
    r"(?: data)? from|pulls?(?: in)?|needs?|requires?|joins?(?: (?:to|on|with))?"
    r"|(?:com(?:e|es|ing)|came|originat\w+|deriv\w+|stem\w*|inherit\w*) from|(?:get|gets|getting)"
    r"(?: \w+){0,2} from|touch(?:es)?|cares? about|looks? at|feeds? (?:off|on|from)"
)
_FEEDS = (
    r"(?:feed|flow|go|goe|lead|land|contribut|propagat|travel|writ|load)(?:e|s|es|ing)?"
    r"(?: (?:data )?(?:into|in to|to|in))?|(?:end|wind|show|turn)(?:s|ing)? up(?: in)?"
    r"|(?:populat|power|driv|produc|build|creat|suppl[yi]|affect|impact|generat|fill|reach|comput|calculat"
    r"|updat|influenc|serv|output)(?:e|s|es|ing)?|makes? up"
)
_CONSUMED = (
    r"used|read|consumed|queried|referenced|needed|required|depended on|relied on|selected|joined|sent"
    r"|copied|exposed"
)
_FED = (
    r"fed|populated|powered|driven|produced|built|created|generated|derived|computed|calculated|made"
    r"(?: up)?|based|sourced|loaded"
    r"|written|filled|affected|impacted|defined|constructed|assembled|put together|trained"
)
_NAMED_DOWNSTREAM = cues(
    r"downstream|down stream|dependents?|dependants?|consumers?|readers?|children|descendants?|usages?"
    r"|blast radius|users of|uses of",
    r"(?:dependenc\w+|impact|effects?) (?:on|of|for) @(?<!dependencies of @)(?<!dependencies for @)"
    r"|references to|forwards?|destinations?|outputs of",
)
_NAMED_UPSTREAM = cues(
    r"upstream|up stream|origins?|originate\w*|provenance|parents?|ancest\w+|inputs?|ingredients|sources?"
    r"|backwards?|back|behind @",
    r"dependencies (?:of|for) @|@ dependencies|dependencies does @|where(?: \w+)* @(?: \w+){0,3} from",
)
_RULES_DOWNSTREAM = cues(
    rf"(?:{_CONSUMES}) @(?! (?:com\w+|came) from)",
    rf"@ (?:\w+ )?(?:{_FEEDS})(?! (?:off|on|from|down)|(?<!end) up(?! in))",
    rf"@ {BE}(?:{_CONSUMED})(?! from)(?<!@ read)",
    r"(?:is|are) @ read",
    rf"(?:{_FED}) (?:by|from|on top of|on|off of|off|using|with|out of) @",
    r"@ (?:upstream of|(?:source|input) (?:for|to|of))",
)
_RULES_UPSTREAM = cues(
    rf"(?:{_FEEDS}) @",
    rf"@ (?:{_CONSUMES})",
    rf"@ {BE}(?:{_FED})",
    rf"(?:{_CONSUMED}) (?:by|in|for) @",
    r"@ downstream (?:of|from)",
    r"(?:where|how) (?:do|does|did) (?:\w+ )?get @|where (?:do|does|did) @ (?:get|pull|take)"
    r"|(?:created|built|wrote|produced|fed) @",
)
_LINEAGE = cues(
    r"lineage|trace|follow|dependency (?:graph|tree)|dependencies|connected|related|linked|path|route"
    r"|get from|gets? to"
)


def direction_of(outline: str) -> Intent | None:
    """Whether it asks for downstream or upstream of `@`, or both. Verbs outrank nouns such as "source"."""
    if not re.search(r"@ (?:down|up)stream (?:of|from)", outline):
        down, up = "downstream" in outline, "upstream" in outline
        if down or up:
            return Intent.lineage if down and up else Intent.downstream if down else Intent.upstream
    for downstream, upstream in ((_RULES_DOWNSTREAM, _RULES_UPSTREAM), (_NAMED_DOWNSTREAM, _NAMED_UPSTREAM)):
        down, up = bool(downstream.search(outline)), bool(upstream.search(outline))
        if down or up:
            return Intent.lineage if down and up else Intent.downstream if down else Intent.upstream
    return Intent.lineage if _LINEAGE.search(outline) else None


_DROPS = (
    r"drop(?:s|ped|ping)?|remov(?:e|es|ed|ing|al)|delet(?:e|es|ed|ing|ion)|(?:get|got|getting) rid|kill\w*"
    r"|deprecat\w+|retir\w+|decommission\w*|sunset\w*|ax(?:e|ed|ing)|nuk\w+|ditch\w*|scrap\w*|los(?:e|t|ing)"
    r"|cut(?:ting)?|eliminat\w+|purg\w+|(?:take|took|taking|rip\w*|pull\w*) out|do away with|without"
    r"|no longer ha(?:d|s|ve)"
    r"|(?:stop\w*|no longer) (?:produc|populat|send|writ|emit|build|expos|provid|select|load|refresh"
    r"|runn)\w*|(?:turn|switch|shut)\w* (?:off|down)|disabl\w+"
)
_GONE = (
    r"dropped|removed|deleted|deprecated|retired|killed|axed|scrapped|decommissioned|sunset\w*|taken out"
    r"|gone|removal"
    r"|(?:go|goes|went|going) away|disappear\w*|vanish\w*|(?:no longer|(?:did|does) not|ceased? to) "
    r"(?:exist\w*|there)"
)
_DROP = cues(
    rf"(?:{_DROPS})(?: (?:of|off))? @",
    rf"@ {BE}(?:{_GONE})",
    r"(?:take|took|taking) @ (?:out|away)",
    "can @ go",
)
_RENAME = cues(
    r"(?:renam|relabel)\w*(?: of)? @",
    rf"@ {BE}(?:renamed?|relabell?ed|name change\w*)",
    r"chang\w+ (?:name of @|@ name)",
    "@ (?:new|different|another) name",
)
_RETYPE = cues(
    r"(?:retyp|recast|cast|widen)\w* @",
    rf"@ {BE}retyped",
    r"(?:chang|alter|switch)\w* (?:(?:data )?(?:data)?type (?:of|on|for) @|@ (?:data )?(?:data)?type)",
    r"@ (?:data )?type chang\w+",
    r"type change (?:on|to|of|for) @",
)
# A question about a past change, not a hypothetical one.
_PAST = cues(
    r"^(?:why|who|when) (?:did|was|were|has|have|is|dropped|removed|deleted|renamed)", "^(?:was|did|has) @"
)
_SUPPOSED = cues(
    r"if|suppose|supposing|imagine|say|would|safe|safely|can|could|should|ok|okay|impact|break\w*|affect\w*"
)
_NOT_SUPPORTED = cues(
    r"(?:if|can|could|should|please|how (?:do|to)|^)(?: (?:i|we|you))? ?"
    r"(?:add|insert|truncate|create|grant|revoke|backfill"
    r"|rerun|restart|fix|write|generate|optimi[sz]e|schedule|undo|revert|roll|run|export|email|speed)"
    r"(?: \w+)*",
    r"(?:drop|remov|delet)\w* (?:\w+ ){0,2}(?:rows?|filter|join|records?|duplicates?|nulls?|index|clause)",
    r"(?:does|do|will|would) not (?:depend|rely|feed|break|drop|remove|rename)",
    r"(?:is|are) not (?:downstream|upstream|affected)",
    r"^select|has access|have access|can (?:access|see) @|permissions?|password|forecast|predict\w*"
    r"|average|sum of",
    r"how (?:many|much) @ (?:did|do|were|was|have|are)",
)

_TROUBLE = (
    r"stale|late|wrong|off|broken|empty|missing|behind|outdated|out of date|old|delayed|lagging|incorrect"
    r"|weird|odd"
    r"|strange|bad|funny|suspicious|inaccurate|stuck|overdue|low|null|nulls|zero|duplicat\w+|fail"
    r"(?:ed|ing|ure)|broke"
    r"|not (?:@ )?(?:been |get |being )?(?:updat|refresh|load|land|run|ran|arriv|match|add|fresh|right"
    r"|correct|up|work|current|finish|show|reconcil|there|ready|look)\w*"
)
_WHY = r"why|how come|caus\w+|reason|explain|culprit"
_ROOT_CAUSE = cues(
    r"root caus\w+|diagnos\w+|debug\w*|investigat\w+|troubleshoot\w*",
    r"(?:wrong|is up|going on|matter|happened|problems?|issues?|anomal\w+) (?:with|to|in) @",
    r"(?:fail\w*|broke\w*|wrong|late) upstream",
    r"what broke @|holding (?:up @|@ up)|delaying @",
    rf"(?:{_WHY})(?: \S+)* (?:{_TROUBLE}|fail|break|drop\w*|fall|fell|dip\w*|jump\w*|spik\w+|down|high"
    rf"|differ\w*|staleness|delay|fewer|less|rows|chang\w+|blank|lag\w*|slip\w*|mismatch\w*|disagree\w*"
    rf"|stopp?\w*|no (?:new )?(?:data|rows)|yesterday|last week)",
    rf"(?:{_TROUBLE})(?: \S+)* (?:{_WHY}|what happened|going on|what changed|ideas?)",
    rf"(?:looks?|looking|looked|seems?|seemed|appears?|feels?|went) (?:\w+ )?(?:{_TROUBLE})",
    rf"@ (?:\w+ )?(?:(?:is|are|has|have|did|does|was|were) (?:\w+ )?)(?:{_TROUBLE})",
    rf"ma[dk]\w+ @ (?:{_TROUBLE})",
)
_FRESHNESS = cues(
    r"fresh|freshness|up to date|last (?:updat|refresh|load|ran|run|built|writ|land)\w*",
    r"how (?:old|stale|recent|current|late|often)",
    r"(?:when|what time) (?:\w+ )+@ (?:\w+ )?(?:updat|refresh|load|land|run|ready|due|arriv|built|finish)\w*",
    r"(?:is|are) @ (?:\w+ )?(?:stale|late|current|behind|delayed|overdue|out of date|outdated|on time)",
    r"(?:has|did) @ (?:been |get )?(?:updat|refresh|land|run|load)\w*",
)
_REGRESSED = (
    r"regress\w*|slow\w*|sluggish|(?:tak|took|run|ran)\w* (?:\w+ ){0,3}(?:longer|long|forever|ages)"
    r"|costl\w+|expensive|pricier|heavier|degrad\w+"
    r"|(?:scan|read|cost|burn|process|chew|eat|consum|us(?=[ei])|spend)\w* (?:\w+ ){0,3}"
    r"(?:more|much|twice|double|\d+x)(?! (?:of )?@)"
    r"|more (?:bytes|credits|time|compute)"
)
_METRIC = r"scan\w*|bytes|costs?|credits?|runtimes?|run time|duration|performance|perf|bill|compute|spend"
_RISE = (
    r"up|increas\w+|jump\w*|spik\w+|grow\w*|grew|doubl\w+|tripl\w+|r[io]se|worse|higher|blow\w*|blew"
    r"|balloon\w*|explod\w+|why|hurt"
)
_COST = cues(_REGRESSED, rf"(?:{_METRIC})(?: \S+)* (?:{_RISE})", rf"(?:{_RISE})(?: \S+)* (?:{_METRIC})")
_COMPARE = cues(
    r"compar\w+|diff|differ\w*|side by side|versus|vs|before and after|stack up",
    r"(?:last|latest|two|previous|new|old|newest|current|prior) (?:\w+ )?versions?",
    r"what (?:has )?changed (?:\w+ ){0,3}@",
)
_FIGURES = cues(
    r"how (?:long|fast)",
    r"how (?:many|much) (?:bytes|rows|data|credits|records)",
    r"runtime|duration|performance|perform\w*",
)
_HISTORY = cues(
    r"versions?|history|changelog|over time|(?:when|who) (?:\w+ )*(?:@ )?(?:last )?"
    r"(?:changed?|edited|modified)"
)
_OWNER = cues(
    r"own(?:s|ed|er|ers|ership|ing)?|responsib\w+|accountable|maintain\w*|steward|in charge|on call|oncall"
    r"|point of contact|contact",
    r"(?:who|whom|team)(?: \w+)* (?:ask|talk|ping|page|speak|reach out|bug|go to|blame|manages?"
    r"|looks? after|runs|handles|takes care)",
    r"belongs? to|whose (?:\w+ )?(?:is )?@",
)
_UNUSED = cues(
    r"unused|unread|unqueried|unreferenced|untouched|unneeded|orphan\w*|dead|abandoned|dormant|idle"
    r"|obsolete|useless|forgotten|zombie|dust|cruft|wasted?|wasting|sitting (?:there|around)|lying around",
    r"(?:nobody|no one|noone|nothing|never|no longer|not|no)"
    r"(?: (?:is|are|has|have|been|being|anyone|ever|get|gets|getting|in|downstream|seems to))* "
    r"(?:us(?:e|es|ed|ing|age)|reads?|reading|readers|quer\w+|touch\w+|consum\w+|look\w* at|needs?|needed"
    r"|referenc\w+|accessed|depends on)",
    r"(?:(?:can|could|should) (?:we|i)|(?:we|i) (?:can|could|should)) (?:safely )?"
    r"(?:drop|delete|remove|retire|clean up|prune|deprecate|get rid of|turn off|switch off|shut down"
    r"|decommission|kill|cull|cut|archive)",
    r"(?:safe|candidates?) (?:to|for) (?:drop|delet|remov|clean|deprecat|retir)\w*|be (?:safely )?"
    r"(?:dropped|deleted|removed|cleaned up|retired)|clean ?up",
)
_STILL_USED = cues(r"still (?:\w+ )?(?:us(?:e|es|ed|ing)|need\w*|read\w*|quer\w+)")
_COVERAGE = cues(
    r"coverage|unmapped|uncovered|untracked|unparsed|uninstrumented|blind spots?|blind|gaps?|holes?"
    r"|visibility|dark",
    r"(?:not|nobody|no one|never|left|yet|still|needs?|remains?)(?: \w+){0,3} "
    r"(?:map|mapped|mapping|covered|tracked|instrumented|onboarded|connected|catalogued|parsed?|in "
    r"(?:catalog|graph|lineage|map))",
    r"(?:can|do|does)(?: \w+)? not(?: \w+)? (?:see|know about|cover|track)",
    r"(?:missing|lack\w*|no|without|not have)(?: \w+){0,2} (?:lineage|graph|catalog|map)",
    r"(?:lineage|graph|map) (?:is )?(?:stops?|ends?|missing|incomplete|complete)|(?:is|are)"
    r"(?: \w+){0,3} mapped|how complete",
)
_PERSONAL = cues(
    r"pii|gdpr|personally identifiable|(?:personal|sensitive|private) (?:\w+ )?"
    r"(?:data|info\w*|columns?|fields?|details)"
)
_PULL = cues(r"pr|pull request|merge request|(?:safe|ok|okay|ready|good) to merge|(?:i|we) merge")
_PULLS = cues(r"prs|pull requests|(?:past|recent|stored) reports")
_WORKING_TREE = cues(
    r"uncommitted|unstaged|working (?:tree|copy|directory)|(?:my|local) (?:current )?(?:changes?|edits?|diff)"
)
_SHOW = cues(
    r"describ\w+|(?:tell|know) (?:me |us )?(?:more )?about @|(?:what|which) (?:columns|fields)"
    r"|(?:columns|fields|schema|details?|info\w*|overview|summary|type) (?:of|in|for|on|about) @",
    r"@ (?:columns|fields|schema)|^(?:what|where) (?:is|are) (?:in )?@$|^"
    r"(?:show|find|explain|search|look up)(?: me| for)? @$|what (?:does|do) @ "
    r"(?:do|contain|hold|mean|look like)$|what type",
)

_BREAKS = cues(
    r"(?:break|affect|impact|happen|suffer|hit|hurt|notif|tell|warn|know|safe|risk)\w*(?: \w+)* "
    r"(?:if|when|by|before|to|of)(?: \w+){0,3} (?:(?:chang|modif|touch|edit|alter|updat|break)\w*"
    r"(?: to)? @|@ (?:\w+ )?(?:chang|fail|break|broke|late|down|stop|delay)\w*)",
    r"(?:if|before)(?: \w+){0,2} (?:(?:chang|modif|touch|edit|alter|break|refactor|mess)\w*(?: \w+){0,3} @"
    r"|@ (?:\w+ )?(?:chang|fail|break|broke|late|down|stop|delay)\w*)",
)


def intent_of(outline: str) -> Intent | None:
    """The first rule that matches wins, so the most specific patterns come first."""
    named = "@" in outline
    if _NOT_SUPPORTED.search(outline):
        return Intent.unsupported
    if named and (change := _change(outline)):
        return change
    if named and _BREAKS.search(outline):
        return Intent.downstream
    asks_which_change = re.search(r"(?:which|what) (?:pr|pull request)", outline)
    rules: list[tuple[re.Pattern[str], Intent, bool]] = [
        (_WORKING_TREE, Intent.working_tree, not (named or _PULL.search(outline))),
        (_PULL, Intent.pull_request, not (named or asks_which_change)),
        (
            _COST,
            Intent.regressions,
            not re.search(r"\bcompar|\bunused|nobody|(?:new|latest) version", outline),
        ),
        (_ROOT_CAUSE, Intent.why, named and not re.search("used|read|mapped", outline)),
        (_PERSONAL, Intent.tagged, True),
        (_COMPARE, Intent.compare, named or "version" in outline),
        (_PULL, Intent.pull_request, not asks_which_change),
        (_PULLS, Intent.pull_requests, not named),
        (_PULL, Intent.pull_requests, not named),
        (_COVERAGE, Intent.coverage, True),
        (_UNUSED, Intent.unused, True),
        (_STILL_USED, Intent.unused, named),
        (_OWNER, Intent.owner, named),
        (_FRESHNESS, Intent.freshness, named),
        (_HISTORY, Intent.history, named),
        (_FIGURES, Intent.compare, named),
        (cues(_METRIC), Intent.regressions, named and not direction_of(outline)),
    ]
    if found := next((intent for rule, intent, applies in rules if applies and rule.search(outline)), None):
        # "Who owns what depends on it": a trace names the owners.
        return (
            (direction_of(outline) or found)
            if found == Intent.owner and _owners_of_others(outline)
            else found
        )
    return (direction_of(outline) or (Intent.show if _SHOW.search(outline) else None)) if named else None


def _owners_of_others(outline: str) -> bool:
    return bool(re.search(r"(?:down|up)stream|consumers|(?:depend\w* on|us(?:e|es|ing)|read\w*) @", outline))


def _change(outline: str) -> Intent | None:
    for rule, intent in ((_RENAME, Intent.rename), (_RETYPE, Intent.retype), (_DROP, Intent.drop)):
        if rule.search(outline):
            if _PAST.search(outline) and not _SUPPOSED.search(outline):
                return Intent.why if re.match(r"why .*@ drop(?:ped)?\b", outline) else Intent.unsupported
            return None if _ROOT_CAUSE.search(outline) and not _SUPPOSED.search(outline) else intent
    return None


def changed_name(outline: str) -> int | None:
    """Which of the names, counted from 0, a supposed change is made to."""
    found = (
        _RENAME.search(outline) or _RETYPE.search(outline) or _DROP.search(outline) or _BREAKS.search(outline)
    )
    return outline.count("@", 0, found.end()) - 1 if found else None


def is_order(outline: str) -> bool:
    """Whether Callisto is told to make a change, and not asked about one."""
    return bool(
        re.match(
            r"(?:please |go ahead and |now |(?:can|could|would) you )+(?:drop|delete|remove|rename)", outline
        )
    )
