"""The template schema. The outer object is camelCase; everything inside `team` is snake_case."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from ..ontology.knowledge import MOST_FOLDERS, CollectionName, KnowledgeFolder
from ..ontology.projects import STAGING, Tier
from ..ontology.units import UnitName
from .containers import (
    DEFAULT_IMAGE,
    AgentContainerSettings,
    Host,
    HostPortOrLabel,
    NetworkPolicy,
    Port,
    ResourceLimits,
    SharedWorkspaceConfig,
    VolumeMount,
)
from .fields import (
    AgentType,
    Block,
    CamelBlock,
    Output,
    Positive,
    Seconds,
    Subfolder,
    Temperature,
    WorkspaceFolder,
    any_case,
    omitted_when,
)
from .reviews import Decision, ReflectionConfig, VerificationConfig

MAX_NODES = 500

Topology = Annotated[
    Literal["single", "sequential", "hierarchical", "roundtable", "dynamic-parallel"],
    any_case("single", "sequential", "hierarchical", "roundtable", "dynamic-parallel"),
]
ImageModel = Annotated[Literal["qwen", "z-image"], any_case("qwen", "z-image")]
ToolRequests = Annotated[Literal["deny", "grant", "ask"], any_case("deny", "grant", "ask")]


def _repeats(threshold: int) -> int:
    if threshold == 1:
        raise ValueError("1 would stop every agent at its first call. Use 2 or more, or 0 for no check.")
    return threshold


class TeamGlobalConfig(Block):
    model: str = ""
    """The model of every node that names none. Empty means the slot's model."""
    temperature: Temperature = 0.7
    max_tokens: Positive = 4096
    """The longest reply, reasoning included."""
    context_window: Annotated[Positive, Field(ge=1024)] = 16384
    """Tokens that a conversation may grow to before it is compacted."""
    reasoning_effort: str | None = None
    """low, medium, high or xhigh turns a model's reasoning on. Anything else leaves it off."""
    discussion_rounds: Annotated[int, Field(ge=1, le=50)] = 2


class RoleOrigin(Block):
    """What a node's role gave it, by which role sync tells an edit from a copy."""

    fields: dict[str, str] = Field(default_factory=dict)
    """A fingerprint of each value."""
    tools: list[str] | None = None


class ClientTool(Block):
    """A tool that whoever started the run carries out."""

    name: Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,128}$")]
    description: str = ""
    input_schema: dict[str, Any] = Field(default_factory=dict)
    restricted: bool = False
    """Each call needs an approval first."""


class TeamNode(Block):
    """One agent."""

    id: str = ""
    name: str = ""
    role: str = ""
    """A job title, told to an agent that has no system prompt."""
    system_prompt: str = ""
    tools: list[str] = Field(default_factory=list)
    """The tools that the agent may call."""
    profiles: list[str] | None = None
    """Named sets of tools, added to `tools`."""
    exclude_tools: list[str] | None = None
    """Tools removed after profiles are expanded."""
    restricted_tools: list[str] | None = omitted_when(None)
    """Tools whose every call by this agent needs an operator's approval."""
    unrestricted_tools: list[str] | None = omitted_when(None)
    """Exceptions, by name, to this node's `restricted_tools`. Those of the team and the operator have none."""
    client_tools: list[ClientTool] | None = omitted_when(None)
    """Tools that are carried out elsewhere. Each call is a question, and its answer is the result."""
    requires_evidence: bool | None = None
    role_id: str | None = None
    """A role from the library, which fills every field left empty."""
    mcp_servers: list[str] | None = None
    """The tool groups that the agent may use. Derived from its tools when null."""
    description: str = ""
    is_supervisor: bool = False
    model_id: str | None = None
    use_team_model: bool = omitted_when(False)
    """Take no model or slot from the role."""
    preferred_instance: str | None = None
    """The slot that serves this agent."""
    temperature: Temperature | None = None
    max_tokens: Positive | None = None
    reasoning_effort: Literal["low", "medium", "high", "xhigh"] | None = omitted_when(None)
    knowledge_filter: str | None = None
    """Narrows the agent's searches to a collection, a pack, a folder or a glob."""
    knowledge_filters: list[str] | None = Field(default=None, max_length=100)
    """More of them. What matches any one is searched."""
    max_turns: Positive | None = None
    """Model turns per attempt."""
    reflection: ReflectionConfig | None = None
    agent_type: AgentType | None = None
    """A kind of agent, by which steers and traces can group it. Null takes its role's, or else `individual`."""
    required_output: list[Output] | None = None
    """What must be in the workspace when the agent is done: `file`, `dir/` or `dir/ >= N`."""
    owes_requested_files: bool = omitted_when(False)
    """Also owe the files that the run's message asks for by name or, if it names none, any file."""
    check: str | None = omitted_when(None)
    """A command that must exit with 0 in the sandbox when the agent is done."""
    cites_team_sources: bool = omitted_when(False)
    """Every address that the agent writes must come from a search or fetch by someone in this run."""
    container_settings: AgentContainerSettings | None = omitted_when(None)
    skills: list[str] | None = omitted_when(None)
    """The skills that it is offered. Null is all."""
    from_role: RoleOrigin | None = omitted_when(None)


class TeamEdge(Block):
    source: str = Field(default="", alias="from")
    to: str = ""


class SubagentDefaults(Block):
    model_id: str | None = None
    tools: list[str] = Field(
        default_factory=lambda: [
            "read_file",
            "write_file",
            "edit_file",
            "list_files",
            "web_search",
            "web_fetch",
            "write_knowledge",
            "search_knowledge",
        ]
    )
    max_tokens: Positive | None = None
    max_turns: Positive = 15
    preferred_instance: str | None = None
    mcp_servers: list[str] | None = None
    container_settings: AgentContainerSettings | None = omitted_when(None)


class ThinkingModelOverrides(Block):
    """Wider ceilings for a team whose model the capability table lists as a reasoning model."""

    max_turns_per_agent: Positive = 35
    step_timeout_seconds: Seconds = 0
    session_timeout_seconds: Seconds = 1800


class CircuitBreakerConfig(Block):
    retired_keys: ClassVar[tuple[str, ...]] = (
        "per_tool_limits",
        "max_tool_calls_per_session",
        "max_turns_per_step",
        "max_tool_calls_per_step",
        "max_session_tokens",
    )

    max_turns_per_agent: Positive = 10
    """Model turns per attempt, for nodes without `max_turns`."""
    step_timeout_seconds: Seconds = 1800
    session_timeout_seconds: Seconds = 600
    infinite_loop_threshold: Annotated[int, Field(ge=0), AfterValidator(_repeats)] = 3
    """Stop an agent that repeats the same calls, with the same results, this many times. 0 never does."""
    max_replans_per_session: Annotated[int, Field(ge=0, le=100)] = 2
    thinking_model_overrides: ThinkingModelOverrides | None = Field(default_factory=ThinkingModelOverrides)


class DeclaredStep(Block):
    agent_id: str = ""
    description: str = ""
    required_outputs: list[Output] | None = omitted_when(None)
    """Owed instead of the node's outputs."""
    depends_on: list[Positive] | None = omitted_when(None)
    """Earlier steps, from 1, whose results it is told besides that of the step before it."""
    check: str | None = omitted_when(None)


class Budget(Block):
    tokens: Positive | None = None
    usd: Annotated[float, Field(gt=0)] | None = None


class MemoryConfig(Block):
    enabled: bool = True
    """Switched off, a run is offered nothing, has no memory tools, and leaves no summary or lesson."""
    token_budget: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """For all that an agent is offered with its task. A fifth of `context_window` if unset, and never over half."""


class QuestionPolicy(Block):
    remind_after_seconds: Positive | None = None
    deadline_seconds: Positive | None = None
    """Without one, a question waits for ever. At the deadline, what needs approval is denied."""
    default_answer: str | None = None


class TeamConfig(Block):
    other_spellings: ClassVar[dict[str, str]] = {"mount_engine_source": "mount_aetherium_source"}

    name: str = ""
    description: str = ""
    version: str = "1.0.0"
    config: TeamGlobalConfig = Field(default_factory=TeamGlobalConfig)
    nodes: list[TeamNode] = Field(default_factory=list, max_length=MAX_NODES)
    edges: list[TeamEdge] = Field(default_factory=list)
    topology: Topology = "hierarchical"
    """How the agents work together. `sequential` runs the nodes in the order listed."""
    recipe: Topology | None = None
    """A preset that sets the topology and fills `edges` and `circuit_breaker` when they are empty."""
    base_image: str = DEFAULT_IMAGE
    """The Docker image that commands run in."""
    persistent_container: bool = False
    """Keep the sandbox, with all that was installed in it, for the project's next run."""
    default_resources: ResourceLimits = Field(default_factory=ResourceLimits)
    exposed_ports: dict[Port, HostPortOrLabel] | None = Field(default=None, max_length=100)
    """Ports of the sandbox, each with a port of this machine's loopback, or with a label to get any free one."""
    container_ports: list[Port] | None = Field(default=None, max_length=100)
    circuit_breaker: CircuitBreakerConfig | None = None
    knowledge_packs: list[str] | None = None
    """The packs that the team searches. Null detects them from its image, tools and prompts."""
    auto_detect_knowledge: bool = False
    """Add the detected packs to those listed."""
    mount_aetherium_source: bool = False
    container_init_commands: list[str] | None = Field(default=None, max_length=200)
    """Run once, as root, before any agent. One that fails ends the run."""
    network_policy: NetworkPolicy = "Unrestricted"
    allowed_domains: list[Host] | None = Field(default=None, max_length=1000)
    subagent_defaults: SubagentDefaults | None = None
    target_collections: list[CollectionName] | None = Field(default=None, max_length=100)
    """The collections that the team searches. Its notes go to the first that is the project's own."""
    tool_requests: ToolRequests | None = None
    """What happens when an agent calls a tool that it does not hold."""
    step_rounds: Annotated[int, Field(ge=1, le=20)] | None = None
    """Attempts that an agent gets at the files it owes."""
    verifier_instance: str | None = omitted_when(None)
    enforce_node_required_output: bool = False
    plan_serial_steps: bool = False
    plan_steps: list[DeclaredStep] | None = None
    inputs: list[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$")]] | None = omitted_when(None)
    """Names that stand in braces in prompts, steps and outputs. Each run's message gives their values."""
    gpu_services: list[UnitName] | None = Field(default=None, max_length=100)
    """The operator's services that must be up while the team works. Null derives them from its tools."""
    template_id: str | None = omitted_when(None)
    """Whose designed voices the team speaks with. A run sets it to the template's own id, unless it is given."""
    image_model: ImageModel | None = None
    """What the `comfyui_*` image tools render with. Unset is SDXL."""
    starter_kit_dir: Subfolder | None = None
    """A folder of the workspace, such as site/kit, that gets a copy of the canvas game kit."""
    film_motion: bool = omitted_when(False)
    """`cut_film` sets each still on a blurred fill of itself and zooms in slowly, instead of holding it."""
    finishing_phase: Annotated[int, Field(ge=0, le=2)] = omitted_when(0)
    """Set by the engine on the team of a finishing pass. In a template it is dropped, with a warning."""
    project_brief: str | None = omitted_when(None)
    """The request that Quick Create made the team for. Written to project-config.md where there is none."""
    project_needs: list[str] | None = omitted_when(None)
    """The needs that were ticked with it."""
    generation_notes: list[str] | None = None
    """What a team with a brief cannot deliver as it stands. Worked out anew whenever it is loaded."""
    mounted_paths: Annotated[list[VolumeMount], Field(max_length=100)] | None = omitted_when(None)
    shared_workspace: SharedWorkspaceConfig | None = omitted_when(None)
    hooks: list[str] | None = omitted_when(None)
    """The operator's opt-in hooks that this team wants."""
    verification: VerificationConfig | None = omitted_when(None)
    decisions: list[Decision] | None = omitted_when(None)
    """What the decision layer asks about each step, when the operator has switched it on."""
    budget: Budget | None = omitted_when(None)
    """Spending at which the run stops and asks whether to go on."""
    restricted_tools: list[str] | None = omitted_when(None)
    """Tools whose every call needs an operator's approval."""
    questions: QuestionPolicy | None = omitted_when(None)
    memory: MemoryConfig | None = omitted_when(None)


class ProjectTemplate(CamelBlock):
    """A team, and the project that it starts from."""

    id: str = ""
    name: str = ""
    description: str = ""
    icon: str = "bi-collection"
    category: str = "General"
    default_tier: Tier = STAGING
    """The tier of a project that is made with this template."""
    team: TeamConfig = Field(default_factory=TeamConfig)
    directories: list[WorkspaceFolder] = Field(default_factory=list)
    project_config_template: str | None = None
    knowledge_folders: list[KnowledgeFolder] | None = Field(default=None, max_length=MOST_FOLDERS)
    """Folders of the workspace whose files `search_knowledge` finds."""
    seed_knowledge_base: bool = True
    """Index those folders as each run starts."""
