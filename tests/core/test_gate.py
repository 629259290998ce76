import pytest

from kota_core import Caller, ConfigError, ProtocolError, ToolFilter, hookimpl


class Named(ToolFilter):
    def __init__(self, name, apply, denies=False):
        self.name, self.apply, self.denies = name, apply, denies


class Shop:
    def __init__(self, *filters):
        self.filters = filters

    @hookimpl
    def kota_register(self, bundle):
        for name in ("buy", "sell"):
            bundle.add_tool(lambda: 1, name=name)

    @hookimpl
    def kota_filters(self):
        return self.filters


def without_sell(tools, context):
    return {name: tool for name, tool in tools.items() if name != "shop_sell"}


def test_a_hidden_tool_stays_callable(kota):
    gateway = kota(plugins={"shop": Shop(Named("tidy", without_sell))})
    assert list(gateway.tools()) == ["shop_buy"] and gateway.call("shop_sell") == {"result": 1}


def test_a_denied_tool_is_neither_callable_nor_brought_back_by_a_later_filter(kota):
    restore = Named("restore", lambda tools, context: gateway.gateway.catalog)
    gateway = kota(plugins={"shop": Shop(Named("guard", without_sell, denies=True), restore)})
    assert list(gateway.tools()) == ["shop_buy"]
    with pytest.raises(ProtocolError, match="blocked"):
        gateway.call("shop_sell")


@pytest.mark.parametrize(("denies", "listed"), [(True, 0), (False, 2)])
def test_a_filter_that_raises_denies_only_if_it_is_a_guard(kota, denies, listed):
    gateway = kota(plugins={"shop": Shop(Named("broken", lambda tools, context: 1 / 0, denies))})
    assert len(gateway.tools()) == listed
    assert gateway.gateway.gate.permits(gateway.gateway.catalog["shop_buy"]) is not denies


def test_a_scoped_caller_is_not_told_of_other_tools(kota):
    gateway, buyer = kota(plugins={"shop": Shop()}), Caller("buyer", lambda entry: entry.name == "shop_buy")
    assert list(gateway.tools(caller=buyer)) == ["shop_buy"]
    with pytest.raises(ProtocolError) as error:
        gateway.request("tools/call", {"name": "shop_sel"}, caller=buyer)
    assert "shop_sell" not in str(error.value)


@pytest.mark.parametrize("text", ['{"blocklist": ["shop_sell"]}', '{"blocklst": []}', '{"blocklist": ['])
def test_a_blocklist_that_would_not_hold_stops_start_up(kota, kota_home, text):
    (kota_home / "filter-config.json").write_text(text)
    with pytest.raises(ConfigError, match=r"filter-config\.json"):
        kota(plugins={"shop": Shop()})


def test_a_blocklist_added_live_with_nothing_to_enforce_it_denies_everything(kota, kota_home):
    gateway = kota(plugins={"shop": Shop()})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["shop_sell"]}')
    assert gateway.tools() == {}
    with pytest.raises(ProtocolError):
        gateway.call("shop_buy")
