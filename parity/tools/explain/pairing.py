"""Tables are paired by position, so it is an error if their own names or ids pair them in another way."""

import re
from collections.abc import Sequence
from itertools import combinations

from ...errors import ParityError
from .given import Given
from .reading import split


def require_same_order(tables: Sequence[Given]) -> None:
    """Neither order is chosen for the user, whose number may come from either."""
    for first, second in combinations(tables, 2):
        classes, others = _classes(first.names), _classes(second.names)
        if _in_another_order(classes, others):
            name_of = dict(zip(others, second.names, strict=True))
            key = ",".join(name_of[each] for each in classes if each in name_of)
            by_name = f"write {split(second.source)[0]}:{key}" if set(classes) == set(others) else "reorder them"
            raise ParityError(
                f"{first.source} and {second.source} name their columns in different orders: "
                f"{by_name} to pair them by name, or remove a header to pair them by place"
            )
        if _in_another_order(first.ids, second.ids):
            raise ParityError(
                f"{first.source} and {second.source} have their ids in different orders: "
                "sort both by id, or remove the ids from one to pair the rows by place"
            )


def _classes(names: Sequence[str]) -> list[str]:
    """Each name without the words that all have, so that `p_cat` and `true cat` are both `cat`."""
    words = [re.findall(r"[^\W\d_]+|\d+", name.casefold()) for name in names]
    shared = set.intersection(*map(set, words)) if words else set()
    return [" ".join(word for word in each if word not in shared) for each in words]


def _in_another_order(first: Sequence[str], second: Sequence[str]) -> bool:
    """Judged by the names that both have."""
    shared = set(first) & set(second)
    one, other = (list(dict.fromkeys(name for name in names if name in shared)) for names in (first, second))
    return one != other
