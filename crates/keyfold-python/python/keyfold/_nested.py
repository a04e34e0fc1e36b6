"""pyarrow's nested types, taken apart and put together again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def members_of(pa: Any, kind: Any) -> list[Any]:
    """The fields of a struct, the item of a list, or the key and value of a map."""
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    if pa.types.is_struct(kind):
        return list(kind)
    is_list = hasattr(kind, "value_field")
    return [kind.value_field] if is_list else []


def with_members(pa: Any, kind: Any, members: list[Any]) -> Any:
    if pa.types.is_map(kind):
        return pa.map_(*members, kind.keys_sorted)
    if pa.types.is_struct(kind):
        return pa.struct(members)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*members, kind.list_size)
    lists = {
        pa.ListType: pa.list_,
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return lists[type(kind)](*members)


def with_leaves(pa: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """The type, with each one in it that has no members changed."""
    members = [each.with_type(with_leaves(pa, each.type, change)) for each in members_of(pa, kind)]
    return with_members(pa, kind, members) if members else change(kind)
