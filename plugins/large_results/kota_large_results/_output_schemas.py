"""A client refuses a result that does not fit the tool's `outputSchema`, and a preview never would."""

from attrs import evolve

from kota_core import FilterContext, Tool, ToolFilter, Tools


class OutputSchemaFilter(ToolFilter):
    name = "OutputSchemaFilter"
    order = 80  # before the token budget counts

    def apply(self, tools: Tools, context: FilterContext) -> Tools:
        return {name: _without_output_schema(tool) for name, tool in tools.items()}


def _without_output_schema(tool: Tool) -> Tool:
    if "outputSchema" not in tool.definition:
        return tool
    return evolve(tool, definition={key: value for key, value in tool.definition.items() if key != "outputSchema"})
