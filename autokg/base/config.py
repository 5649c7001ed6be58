"""The settings in .autokg/config.json: their types, defaults and meaning."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, get_args

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.base.schema import POSITIVE
from autokg.base.workspace import Workspace
from cbr import CbrError
from cbr import Settings as Memory

Tool = Literal["claude", "codex", "gemini", "cursor-agent", "api", "autopilot", "command"]
Role = Literal["planner", "developer", "reviewer"]
SandboxMode = Literal["off", "auto", "required"]
TOOLS: tuple[Tool, ...] = get_args(Tool)
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass
class Fallback:
    cli_tool: Tool = "autopilot"
    model: str | None = None


@dataclass
class Agent:
    cli_tool: Tool = "claude"
    model: str | None = "opus"
    # One call's wall-clock limit, and how long it may stay silent while it waits for no experiment.
    timeout_minutes: Annotated[float, POSITIVE] = 1440
    inactivity_minutes: Annotated[float, POSITIVE] = 30
    models_by_role: dict[Role, str] = field(default_factory=dict)
    cli_by_role: dict[Role, Tool] = field(default_factory=dict)
    # Who stands in while a role's own agent is limited, logged out or down.
    fallback_by_role: dict[Role, Fallback] = field(default_factory=dict)
    # What `cli_tool: command` runs.
    command: list[str] | None = None
    # Variables that look like secrets are kept from agents, except those named here.
    pass_env: list[str] = field(default_factory=list)
    # The MCP servers that agent programs are given, as a path from the workspace. The file need not exist.
    mcp_config: str = ".mcp.json"
    # Keeps others' solutions out: no research, web search, MCP servers or memory, whatever the other settings say.
    closed_book: bool = False


@dataclass
class Price:
    # US dollars per million tokens. Cached tokens with no price of their own are counted at the input price.
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass
class ApiModel:
    # An address other than the provider's own. It is sent no key but the one in the variable that `key_env` names.
    base_url: str | None = None
    key_env: str | None = None
    context_tokens: Annotated[int, POSITIVE] | None = None
    max_output_tokens: Annotated[int, POSITIVE] | None = None
    # How tools are called. `auto` begins with the provider's own way, and turns to plain text if that fails.
    tools: Literal["auto", "native", "text"] = "auto"
    price: Price | None = None


@dataclass
class Api:
    """For `cli_tool: api`."""

    fallback_models: list[str] = field(default_factory=list)
    models: dict[str, ApiModel] = field(default_factory=dict)
    # Replies in one call.
    max_steps: Annotated[int, POSITIVE] = 300
    # How long a stream may stay silent, and how often a failed request is sent again.
    stall_seconds: Annotated[float, POSITIVE] = 300
    retries: int = 5


@dataclass
class Round:
    max_rounds: int = 50
    planning_max_loops: Annotated[int, POSITIVE] = 3
    development_max_loops: Annotated[int, POSITIVE] = 10
    review_max_loops: Annotated[int, POSITIVE] = 5


@dataclass
class RateLimiting:
    max_calls_per_hour: Annotated[int, POSITIVE] = 100
    # Tokens per UTC day over all agents, leaving out those read from a prompt cache.
    daily_token_budget: Annotated[int, POSITIVE] | None = None


@dataclass
class Kaggle:
    daily_submission_limit: int = 5
    submit: Literal["auto", "ask", "never"] = "auto"
    # Slots of each day that the reviewer may not use. `autokg submit` and the last entry before the deadline may.
    reserved_submissions: int = 0
    # How long before the deadline work stops and the entry is sent. With no figure: 30, or 180 for a notebook.
    deadline_margin_minutes: Annotated[float, POSITIVE] | None = None
    # How often notebooks and forum threads are looked for. With no figure, never.
    research_every_hours: Annotated[float, POSITIVE] | None = 6
    # A submitted notebook's machine: `auto`, `none`, `gpu`, or Kaggle's name for one.
    accelerator: str = "auto"
    # In place of what the overview says: a notebook's time limit, and the size of the hidden test set.
    notebook_minutes: Annotated[float, POSITIVE] | None = None
    hidden_test_rows: Annotated[int, POSITIVE] | None = None
    # The Python of Kaggle's image, for which packages are attached.
    python: Literal["3.11", "3.12", "3.13", "3.14", "3.15"] = "3.13"
    # The hours a week for which experiments may train on Kaggle's GPUs.
    gpu_hours: float = 0


@dataclass
class Approval:
    # Whether the run waits for a person after each plan. `kaggle.submit: ask` does the same before a submission.
    plan: bool = False


@dataclass
class Notify:
    # An argument list. It gets the message as its last argument.
    command: list[str] | None = None
    # Variables that look like secrets are kept from it, except those named here.
    pass_env: list[str] = field(default_factory=list)


@dataclass
class Experiment:
    # One experiment's limits, over all its folds. With no figure it may take 80% of the machine's memory.
    timeout_minutes: Annotated[float, POSITIVE] = 720
    memory_gb: Annotated[float, POSITIVE] | None = None
    # With no figure, experiments share all the cores.
    cores: Annotated[int, POSITIVE] | None = None
    # Whether autopilot uses the cores that a model leaves idle.
    fill_idle_cores: bool = True
    # The budget of models/. With no figure it is 20 GB or half of the disk's room, whichever is less.
    models_gb: Annotated[float, POSITIVE] | None = None
    # HOST:PORT of a Ray cluster's head, which then runs the folds. It needs the extra `ray`.
    ray_address: str | None = None
    # Whether the packages and pretrained models that an experiment needs are downloaded.
    downloads: bool = True
    # Whether a fold is a fork of the worker or a new interpreter. `auto` spawns those for a GPU, Apple's included.
    start_method: Literal["auto", "fork", "spawn"] = "auto"


@dataclass
class Audit:
    # What keeps the labels from a replay. `auto` is bubblewrap where it works.
    guard: Literal["auto", "portable"] = "auto"
    # An experiment with a fold that took longer is a long job, and only the start of that fold is replayed.
    long_fold_minutes: Annotated[float, POSITIVE] = 10


@dataclass
class Sandbox:
    # `auto` uses bubblewrap wherever it works, and is what `init` writes. `required` runs nothing without it.
    mode: SandboxMode = "off"
    # Whether experiments, task files and metric files have the network. Agents always do.
    network: bool = True
    # Further files and folders that all code inside may read, or write too, and those that only agents get.
    read: list[str] = field(default_factory=list)
    write: list[str] = field(default_factory=list)
    agent_write: list[str] = field(default_factory=list)


@dataclass
class Config:
    agent: Agent = field(default_factory=Agent)
    api: Api = field(default_factory=Api)
    round: Round = field(default_factory=Round)
    rate_limiting: RateLimiting = field(default_factory=RateLimiting)
    kaggle: Kaggle = field(default_factory=Kaggle)
    approval: Approval = field(default_factory=Approval)
    notify: Notify = field(default_factory=Notify)
    experiment: Experiment = field(default_factory=Experiment)
    audit: Audit = field(default_factory=Audit)
    sandbox: Sandbox = field(default_factory=Sandbox)
    memory: Memory = field(default_factory=Memory)

    def agent_for(self, role: Role) -> tuple[Tool, str | None]:
        agent = self.agent
        return agent.cli_by_role.get(role, agent.cli_tool), agent.models_by_role.get(role, agent.model)

    @property
    def is_all_autopilot(self) -> bool:
        return all(self.agent_for(role)[0] == "autopilot" for role in ROLES)

    def override(self, tool: str | None, model: str | None) -> None:
        """Apply --agent and --model, which hold for every role."""
        if tool:
            if tool != self.agent.cli_tool:
                self.agent.model = Agent.model
            self.agent.cli_tool = schema.convert(Tool, tool, "--agent")
            self.agent.cli_by_role = {}
            self.agent.models_by_role = {}
        if model:
            self.agent.model = model
            self.agent.models_by_role = {}


def load(workspace: Workspace) -> Config:
    """The settings that are in force."""
    settings = as_written(workspace)
    if settings.agent.closed_book:
        settings.kaggle.research_every_hours, settings.memory = None, replace(settings.memory, retrieval=False)
    return settings


def as_written(workspace: Workspace) -> Config:
    if not workspace.config.exists():
        return Config()
    settings = schema.read_edited(workspace.config)
    try:
        return schema.convert(Config, settings, "")
    except (UserError, CbrError) as error:
        raise UserError(f"{workspace.config}: {error.cause}", error.remedy) from None
