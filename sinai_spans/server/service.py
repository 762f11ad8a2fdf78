"""What the routes share: the model, the policies, and the reading of a JSON body."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError
from starlette.requests import Request

from sinai_spans.detector import Detector
from sinai_spans.errors import excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.policy import Policy
from sinai_spans.server.batcher import Batcher
from sinai_spans.server.bodies import SMALL_BODY
from sinai_spans.server.options import Policies
from sinai_spans.server.replies import Refusal
from sinai_spans.tables import json_records

MAX_BATCH = 1000
MAX_BRACKETS = 2**21  # in one body: a list or an object costs far more memory than its bytes
TAGGER_THRESHOLD = 0.5  # stands for the threshold of a model that has no post-level score
Body = TypeVar("Body", bound=BaseModel)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Service:
    detector: Detector
    batcher: Batcher
    policies: Policies
    version: str
    model_identity: list[object]  # all that a post's scores depend on, apart from the policy
    languages: tuple[str, ...]
    scored_labels: tuple[str, ...]  # the keys of a detection's `label_scores`

    @property
    def policy_names(self) -> list[str]:
        return [name for name in self.policies if name is not None]

    def policy(self, name: str | None) -> Policy:
        """The policy that a request names, or the default for None. An unknown name raises a `Refusal`."""
        if name not in self.policies:
            names = ", ".join(self.policy_names)
            advice = f"Its policies are: {names}." if names else "Add it with --policy NAME=FILE."
            raise Refusal(400, f"The server has no policy named {excerpt(str(name))}. {advice}")
        return self.policies[name]

    def policy_or_default(self, name: str | None) -> Policy:
        """For the protocols whose clients send names of their own, such as that of an OpenAI model."""
        return self.policies.get(name, self.policies[None])

    def threshold(self, policy: Policy) -> float:
        """The score that flags a post under `policy`, unless a list or a label's threshold decides otherwise."""
        own = self.detector.threshold
        return policy.threshold_or(TAGGER_THRESHOLD if own is None else own)


def _within_limit(text: str) -> str:
    """Pydantic's own `max_length` refuses a lone surrogate."""
    if len(text) > MAX_POST:
        raise ValueError(f"a post has {MAX_POST:,} characters at most")
    return text


Text = Annotated[str, AfterValidator(_within_limit), Field(json_schema_extra={"maxLength": MAX_POST})]


async def off_loop(size: int, work: Callable[[], Result]) -> Result:
    """Do work on `size` bytes in a thread, so that the event loop stays free. Small work is quicker done at once."""
    return await asyncio.to_thread(work) if size > SMALL_BODY else work()


async def read_body(request: Request, choose: Callable[[dict[str, Any]], type[Body]]) -> Body:
    """The body is JSON whatever its Content-Type says, since many of Perspective's users send none."""
    body = await request.body()
    return await off_loop(len(body), lambda: validate_body(body, choose))


def validate_body(
    body: bytes, choose: Callable[[dict[str, Any]], type[Body]], repair: Callable[[str], str] = str
) -> Body:
    """`choose` gives the model that the body must fit. `repair` gets a try at a body that is not strict JSON."""
    if sum(map(body.count, (b"[", b"{"))) > MAX_BRACKETS:
        raise Refusal(413, "The body holds too many lists and objects. Send less at a time.")
    try:
        value = _parse(body.decode("utf-8-sig"), repair)
    except UnicodeDecodeError:
        raise Refusal(400, "The body is not UTF-8.") from None
    except ValueError as error:
        raise Refusal(400, f"Cannot read the body: {error}.") from None
    if not isinstance(value, dict):
        raise Refusal(400, "The body must be a JSON object.")
    try:
        return choose(value).model_validate(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = excerpt(".".join(map(str, problem["loc"])))
        cause = problem["msg"].removeprefix("Value error, ")
        field = str(problem["loc"][0]) if problem["loc"] else None
        raise Refusal(400, f"The field {place}: {cause}.", field=field) from None


def _parse(text: str, repair: Callable[[str], str]) -> Any:
    try:
        return json_records.parse(text)
    except ValueError:
        return json_records.parse(repair(text))


def documented(body: Any, example: dict[str, Any]) -> dict[str, Any]:
    """A route's `openapi_extra` for a body that it reads itself."""
    schema = TypeAdapter(body).json_schema()
    content = {"schema": _inlined(schema, schema.pop("$defs", {})), "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def _inlined(node: Any, named: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inlined(item, named) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(named[node["$ref"].rpartition("/")[2]], named)
    return {key: _inlined(item, named) for key, item in node.items()}
