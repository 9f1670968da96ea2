"""Tell from a table's headings which columns are the edges' ends."""

import re

import hpcsim
from hpcsim_graph.formats.cells import is_number
from hpcsim_graph.formats.lines import Lines

Row = list[str]

WEIGHTS = ("weight", "weights", "length", "distance", "cost")
ROW_NAMES = ("", "unnamed0", "id", "edgeid", "index")

_FROM = "source|src|from|origin|start|sender"
_TO = "target|tgt|dst|dest|destination|to|end|receiver|recipient"
_ENDS = r"(node|vertex)?(id|name|nid)?"
_NUMBERED = re.compile(r"(node|vertex|id|v|gene|protein|user|numericid)[1a] \1[2b]")
_TIME = r".*(time|timestamp|(?<!candi)date|year|edat)|(time|date).*|month|week|day|hour|ts?|epoch"
_PROPERTY = rf"{_TIME}|valid|effective|.*type|lat(itude)?|lon(g|gitude)?|lng|[xyz]|\d+"
"""What `start_X` and `end_X` tell of an edge without naming its ends."""
DATE = r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T].*)?"


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def known_ends(row: Row) -> tuple[int, int] | None:
    """Those of headings that can mean nothing else."""
    titles = list(map(plain, row))
    # Further right than in id,start,end, or beside other ends, these two are times.
    timed = "end" in titles[3:] or "start" in titles[2:]
    timed |= any("start" not in titles[source] for source, _ in paired(row).values())
    order = [n for n, title in enumerate(titles) if not (timed and title in ("start", "end"))]
    sources = [n for n in order if re.fullmatch(f"({_FROM}){_ENDS}", titles[n])]
    targets = [n for n in order if re.fullmatch(f"({_TO}){_ENDS}", titles[n])]
    if sources and targets:
        return sources[0], targets[0]
    pairs = (n for n in range(len(titles) - 1) if _NUMBERED.fullmatch(" ".join(titles[n : n + 2])))
    return next(((n, n + 1) for n in pairs), None)


def paired(row: Row) -> dict[str, tuple[int, int]]:
    """Headings such as `from_X` and `to_X`, or `X_src` and `X_dst`, by their X."""
    sources, targets = (
        {
            title[: found.start()] + title[found.end() :]: n
            for n, title in enumerate(plain(cell[:80]) for cell in row)
            for word in words.split("|")
            for found in re.finditer(word, title)
            if title not in ("start", "end")
        }
        for words in (_FROM, _TO)
    )
    return {
        rest: (source, targets[rest])
        for rest, source in sources.items()
        if targets.get(rest, source) != source and not re.fullmatch(_PROPERTY, rest)
    }


def likely_ends(row: Row) -> tuple[int, int] | None:
    return known_ends(row) or min(paired(row).values(), default=None)


def find_ends(head: Lines, titles: Row, rows: list[Row]) -> tuple[int, int]:
    if known := known_ends(titles):
        return known
    pair = likely_ends(titles)
    if len(titles) < 3:
        return pair or (0, 1)
    indexed = titles[0] in ("", "Unnamed: 0")
    free = [n for n in range(indexed, len(titles)) if plain(titles[n]) not in WEIGHTS]
    if pair and min(pair) in free[:1]:
        return pair
    if len(free) < 3:
        return (free[0], free[1]) if len(free) > 1 else (indexed, indexed + 1)
    title = plain(titles[free[0]])
    firsts, seconds, thirds = ({row[n] for row in rows} for n in free[:3])
    timed = re.fullmatch(_TIME, title) or any(re.fullmatch(DATE, cell) for cell in firsts)
    if pair:
        kinds = {re.sub("(id|name|code)$", "", rest) for rest in paired(titles)}
        doubt = len(kinds) > 1 or bool(min(pair) > free[1] and firsts & seconds and not timed)
        why = "more than one pair of its columns may name vertices"
    else:
        distinct = len(firsts) == len(rows)
        # Ends share their names. One sign alone may be chance, or a graph of two kinds of vertex.
        signs = [
            distinct and re.search("(id|no|num|number|index|idx|key|row|^n)$", title),
            not firsts & seconds,
            seconds & thirds and (distinct or not all(map(is_number, seconds))),
        ]
        doubt = bool(timed) or title in ROW_NAMES or sum(map(bool, signs)) > 1
        why = f"its column {titles[free[0]]!r:.40} may hold times or name rows, and not vertices"
    if doubt:
        raise hpcsim.InputError(
            f"{head.path}: {why}: say which of {', '.join(titles):.200} are the edges' ends, "
            "with --columns"
        )
    return pair or (free[0], free[1])
