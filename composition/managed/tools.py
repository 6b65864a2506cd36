"""An agent's toolsets, with every default filled in as the protocol's answers have it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from .wire import Name, Unsupported, Wire, null_as, require_distinct, variant

BUILT_IN = {
    "bash": "run_command",
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
    "glob": "list_files",
    "grep": "search_files",
    "web_fetch": "web_fetch",
    "web_search": "web_search",
}
BuiltIn = Literal["bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search"]


class PermissionPolicy(Wire):
    type: Annotated[Literal["always_allow", "always_ask"], variant("always_allow", "always_ask")]


ALLOW, ASK = PermissionPolicy(type="always_allow"), PermissionPolicy(type="always_ask")


class ToolSetting(Wire):
    enabled: bool | None = None
    permission_policy: PermissionPolicy | None = None

    @property
    def asks(self) -> bool:
        return self.permission_policy == ASK

    def over(self, default: "ToolSetting") -> Self:
        unset = (name for name in ToolSetting.model_fields if getattr(self, name) is None)
        return self.model_copy(update={name: getattr(default, name) for name in unset})


class BuiltInSetting(ToolSetting):
    name: BuiltIn
    type: BuiltIn | None = None
    allowed_domains: Unsupported = Field(default=None, exclude=True)
    blocked_domains: Unsupported = Field(default=None, exclude=True)
    max_content_tokens: Unsupported = Field(default=None, exclude=True)
    url_sources: Unsupported = Field(default=None, exclude=True)
    user_location: Unsupported = Field(default=None, exclude=True)


class ServedSetting(ToolSetting):
    name: Annotated[str, Field(min_length=1, max_length=128)]


def _typed(setting: BuiltInSetting) -> BuiltInSetting:
    if setting.type not in (None, setting.name):
        raise ValueError("its type and its name differ.")
    return setting.model_copy(update={"type": setting.name})


class AgentToolset(Wire):
    type: Literal["agent_toolset_20260401"]
    configs: list[Annotated[BuiltInSetting, AfterValidator(_typed)]] = Field(default_factory=list)
    default_config: Annotated[ToolSetting, null_as({})] = Field(default_factory=ToolSetting)

    def setting_of(self, name: str) -> ToolSetting:
        return next((config for config in self.configs if config.name == name), self.default_config)


class McpToolset(Wire):
    type: Literal["mcp_toolset"]
    mcp_server_name: Name
    configs: list[ServedSetting] = Field(default_factory=list, max_length=256)
    default_config: Annotated[ToolSetting, null_as({})] = Field(default_factory=ToolSetting)


class CustomTool(Wire):
    type: Literal["custom"]
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
    description: Annotated[str, Field(max_length=100_000)]
    input_schema: dict[str, Any]
    permission_policy: Annotated[PermissionPolicy, null_as(ALLOW)] = ALLOW

    @model_validator(mode="after")
    def _takes_an_object(self) -> Self:
        if self.input_schema.get("type") != "object":
            raise ValueError('input_schema must have "type": "object".')
        return self


def _filled(tool: AgentToolset | McpToolset | CustomTool) -> AgentToolset | McpToolset | CustomTool:
    """An MCP server can add tools at any time, so by default each of its calls is asked about."""
    if isinstance(tool, CustomTool):
        return tool
    require_distinct((config.name for config in tool.configs), "configs")
    usual = ToolSetting(enabled=True, permission_policy=ASK if isinstance(tool, McpToolset) else ALLOW)
    default = tool.default_config.over(usual)
    return tool.model_copy(update={"default_config": default, "configs": [c.over(default) for c in tool.configs]})


Tool = Annotated[AgentToolset | McpToolset | CustomTool, Field(discriminator="type"), AfterValidator(_filled)]


class McpServerUrl(Wire):
    type: Literal["url"]
    name: Name
    url: Annotated[str, Field(pattern=r"^https?://\S+$", max_length=2048)]
