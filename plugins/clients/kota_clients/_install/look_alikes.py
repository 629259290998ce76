"""Another client's copy of a server that this client limits, which would be a way around the limits."""

from kota_clients._entries import own_keys, program_or_address
from kota_clients._install.carrying import may_match
from kota_clients._merging import Merge
from kota_clients._permissions.rule import Rule
from kota_clients._survey import Found, Survey


def look_alikes(merge: Merge, file: Survey) -> dict[str, str]:
    """For each such server of KOTA's, the entry that it resembles. `file` is as it was before any install."""
    own, guarded = set(), {}
    for found in (each for each in file.found if each.server or each.alone):
        twin = merge.twin_of(found, file) or merge.named(found.name)
        own |= {twin.name} if twin else set()
        limits = found.server or own_keys(found.entry)
        if limits.keys() & {"disabled", "toolFilters"} or any(_restricts(rule, found, file) for rule in file.rules):
            guarded[program_or_address(found.server or (twin.entry if twin else {}))] = found.name
    others = {each.name: program_or_address(each.entry) for each in merge.servers if each.name not in own}
    return {name: guarded[key] for name, key in others.items() if key in guarded}


def _restricts(rule: Rule, found: Found, file: Survey) -> bool:
    if rule.pattern is not None:
        return may_match(rule.pattern, file.client, found.name, None)
    return rule.decision != "allow" and rule.covers(found.name)
