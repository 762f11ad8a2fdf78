"""A Label Studio ML backend. Its requests carry tokens and passwords, which are never read."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from sinai_spans.corpus.annotation_tools import label_studio_result
from sinai_spans.server.replies import ERRORS, Refusal, json_reply
from sinai_spans.server.service import MAX_BATCH, Service, documented, read_body
from sinai_spans.spans import DEFAULT_LABEL, Detection, LabelledSpan
from sinai_spans.tables.columns import TextColumn, fold_name

MAX_CONFIG = 2**17
_CONFIG = (
    '<View><Labels name="label" toName="text"><Label value="toxic"/></Labels><Text name="text" value="$text"/></View>'
)


class Setup(BaseModel):
    label_config: str | None = Field(None, alias="schema", max_length=MAX_CONFIG)


class Task(BaseModel):
    data: dict[str, Any]


class Predict(BaseModel):
    tasks: list[Task] = Field(max_length=MAX_BATCH)
    label_config: str = Field(max_length=MAX_CONFIG)


@dataclass(frozen=True)
class Project:
    """What a labelling config says: the names of its `Labels` and `Text`, the text's key in a task, and the labels."""

    from_name: str
    to_name: str
    key: str
    labels: dict[str, str]  # the project's, by each name that stands for one

    def label(self, ours: str) -> str:
        """The project's label with our name, or else its `toxic`, its `other` or its first."""
        names = (fold_name(ours), DEFAULT_LABEL, "other", *self.labels)
        return next(self.labels[name] for name in names if name in self.labels)

    def text(self, task: Task, number: int) -> str:
        """Label Studio files a plain-text import under `$undefined$`."""
        keys = [key for key in (self.key, "$undefined$") if key in task.data]
        path = keys[:1] or self.key.split(".")
        try:
            return TextColumn(tuple(path)).read(task.data)
        except ValueError as error:
            raise Refusal(400, f"Task {number}: {error}.") from None

    def predictions(self, version: str, detections: list[Detection]) -> dict[str, Any]:
        predictions = []
        for found in detections:
            regions = []
            for span in found.spans:
                labelled = LabelledSpan(span.start, span.end, self.label(span.label))
                region = label_studio_result(labelled, found.text, self.from_name, self.to_name)
                regions.append(region | {"id": f"span-{span.start}", "score": span.score})
            predictions.append({"model_version": version, "score": found.score, "result": regions})
        return {"results": predictions}


def read_project(config: str) -> Project:
    """Read a labelling config's XML. Raises a `Refusal` unless it has `Labels` that mark a `Text`."""
    try:
        root = fromstring(config.strip(), forbid_dtd=True)
    except (ParseError, ValueError, LookupError):
        raise Refusal(400, "The labelling config is not valid XML, or has a DTD.") from None
    texts = {node.get("name"): node.get("value", "") for node in root.iter("Text") if node.get("valueType") != "url"}
    for control in root.iter("Labels"):
        target = next((name for name in control.get("toName", "").split(",") if texts.get(name, "")[:1] == "$"), "")
        labels = {
            fold_name(name): node.get("alias") or node.get("value")
            for node in control.iter("Label")
            for name in (node.get("value", ""), *node.get("predicted_values", "").split(","))
            if name and node.get("value")
        }
        if target and labels and control.get("name"):
            return Project(control.get("name"), target, texts[target][1:], labels)
        if target:
            break
    raise Refusal(400, f"The labelling config needs Labels that mark a Text, such as: {_CONFIG}")


def label_studio_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Label Studio"], responses=ERRORS)
    example = {"tasks": [{"data": {"text": "You idiot."}}], "label_config": _CONFIG}

    @router.post("/setup", openapi_extra=documented(Setup, {"schema": _CONFIG}))
    async def setup(request: Request) -> Response:
        """Any config passes here, since a project may be connected before it has one."""
        await read_body(request, Setup)
        return json_reply({"model_version": service.version})

    @router.post("/predict", openapi_extra=documented(Predict, example))
    async def predict(request: Request) -> Response:
        """One prediction for each task, in order."""
        body = await read_body(request, Predict)
        project = read_project(body.label_config)
        texts = [project.text(task, number) for number, task in enumerate(body.tasks, 1)]
        return await service.answer(texts, service.policy(None), partial(project.predictions, service.version))

    @router.post("/webhook")
    async def webhook() -> Response:
        """The server learns nothing from events. Export the project, and run `sinai-spans train` on that."""
        return json_reply({})

    return router
