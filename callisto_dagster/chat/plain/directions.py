"""Whether an outline asks for what is downstream of its name, or upstream."""

import re

from callisto_dagster.chat.plain.outline import BE, Intent, cues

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
    """Seen from the name. What the verbs say counts before a noun such as "source"; in doubt, both ways."""
    if not re.search(r"@ (?:down|up)stream (?:of|from)", outline):
        down, up = "downstream" in outline, "upstream" in outline
        if down or up:
            return Intent.lineage if down and up else Intent.downstream if down else Intent.upstream
    for downstream, upstream in ((_RULES_DOWNSTREAM, _RULES_UPSTREAM), (_NAMED_DOWNSTREAM, _NAMED_UPSTREAM)):
        down, up = bool(downstream.search(outline)), bool(upstream.search(outline))
        if down or up:
            return Intent.lineage if down and up else Intent.downstream if down else Intent.upstream
    return Intent.lineage if _LINEAGE.search(outline) else None
