"""Log truncation, as a validator's collector does it.

A line is kept while the kept bytes stay under the node's limit. The first line dropped leaves a
marker, and shorter lines after it are still kept. No reply says what the limit was, but the lowest
limit that keeps a list's lines reproduces that list from any fuller one.
"""

MARKER = "Log truncated"


def is_truncated(lines: list[str]) -> bool:
    return lines.count(MARKER) == 1


def is_cut_from(lesser: list[str], fuller: list[str]) -> bool:
    """Whether `fuller` provably holds every line of `lesser`, and more."""
    if not is_truncated(lesser):
        return False
    if MARKER not in fuller:
        return _cut(fuller, _limit(lesser)) == lesser
    if not is_truncated(fuller):
        return False
    (head, tail), (fuller_head, fuller_tail) = _halves(lesser), _halves(fuller)
    if head == fuller_head:
        return len(tail) < len(fuller_tail) and fuller_tail[: len(tail)] == tail
    return len(head) < len(fuller_head) and (
        _cut(fuller_head + fuller_tail, _limit(lesser)) == lesser
    )


def may_share_a_source(one: list[str], other: list[str]) -> bool:
    """Two truncations of one list can each hold lines that the other lacks."""
    if not (is_truncated(one) and is_truncated(other)):
        return False
    return all(a == b for a, b in zip(_halves(one)[0], _halves(other)[0], strict=False))


def _halves(lines: list[str]) -> tuple[list[str], list[str]]:
    marker = lines.index(MARKER)
    return lines[:marker], lines[marker + 1 :]


def _limit(lines: list[str]) -> int:
    kept = [line for line in lines if line != MARKER]
    return sum(len(line.encode()) for line in kept) + 1 if kept else 0


def _cut(lines: list[str], limit: int) -> list[str]:
    kept, used, marked = [], 0, False
    for line in lines:
        size = len(line.encode())
        if used + size < limit:
            kept.append(line)
            used += size
        elif not marked:
            kept.append(MARKER)
            marked = True
    return kept
