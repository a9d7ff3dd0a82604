"""Deployed resources and their versions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fastapi_zeebe._embedded.bpmn import Element, Model, Problem
from fastapi_zeebe._embedded.dmn import DecisionGraph
from fastapi_zeebe._embedded.engine.errors import DeploymentRefused, InvalidArgument, InvalidState, NotFound, Stuck
from fastapi_zeebe._embedded.engine.events import AWAITED
from fastapi_zeebe._embedded.engine.records import (
    DEFAULT_TENANT,
    Decision,
    Definition,
    File,
    Form,
    Requirements,
    Resource,
    Subscription,
    Token,
)
from fastapi_zeebe._embedded.engine.resources import read_resource

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

R = TypeVar("R", bound=Resource)
_BOUND = {
    "calledElement": ("processId", Definition),
    "calledDecision": ("decisionId", Decision),
    "formDefinition": ("formId", Form),
}


@dataclass(frozen=True, slots=True)
class Deployment:
    """The result of a deployment."""

    key: int
    tenant_id: str
    resources: list[Resource]


class Versions(Generic[R]):
    """The versions of one kind of resource. A deleted one is kept, so that its version number is not used again."""

    def __init__(self) -> None:
        self.by_key: dict[int, R] = {}
        self.stand_ins: dict[tuple[str, str], R] = {}
        """By tenant and id, a test's mock, which is used whatever version is the latest or is bound."""
        self._by_id: dict[tuple[str, str], list[R]] = {}

    def add(self, resource: R) -> None:
        if previous := self.latest(resource.tenant_id, resource.id):
            previous.latest = False
        self.by_key[resource.key] = resource
        self._by_id.setdefault((resource.tenant_id, resource.id), []).append(resource)

    def next_version(self, tenant_id: str, resource_id: str) -> int:
        return len(self._by_id.get((tenant_id, resource_id), ())) + 1

    def newest_first(self, tenant_id: str, resource_id: str) -> Iterator[R]:
        return (found for found in reversed(self._by_id.get((tenant_id, resource_id), ())) if not found.deleted)

    def latest(self, tenant_id: str, resource_id: str) -> R | None:
        return next(self.newest_first(tenant_id, resource_id), None)

    def find(self, what: str, tenant_id: str, key_or_id: int | str, version: int = -1) -> R:
        if isinstance(key_or_id, int):
            found = self.by_key.get(key_or_id)
            if found is None or found.deleted or found.tenant_id != tenant_id:
                raise NotFound(f"Expected to find {what} with key '{key_or_id}', but none found")
            return found
        if version <= 0 and (stand_in := self.stand_ins.get((tenant_id, key_or_id))):
            return stand_in
        for found in self.newest_first(tenant_id, key_or_id):
            if version <= 0 or found.version == version:
                return found
        wanted = f" and version '{version}'" if version > 0 else ""
        raise NotFound(f"Expected to find {what} with ID '{key_or_id}'{wanted}, but none found")


class Repository:
    """Everything that has been deployed."""

    def __init__(self, runtime: Runtime) -> None:
        self.processes = Versions[Definition]()
        self.requirements = Versions[Requirements]()
        self.decisions = Versions[Decision]()
        self.forms = Versions[Form]()
        self.files = Versions[File]()
        self._runtime = runtime

    def _versions(self, sort: type[Resource]) -> Versions[Any]:
        by_sort: dict[type[Resource], Versions[Any]] = {
            Definition: self.processes,
            Requirements: self.requirements,
            Decision: self.decisions,
            Form: self.forms,
            File: self.files,
        }
        return by_sort[sort]

    def bound(self, versions: Versions[R], resource_id: str, settings: Mapping[str, str], token: Token) -> R | None:
        """The version that the `bindingType` of a `zeebe:` extension asks for. Raises `Stuck` for a bad version tag."""
        definition, binding = token.instance.definition, settings.get("bindingType")
        candidates = versions.newest_first(definition.tenant_id, resource_id)
        if binding == "deployment":
            candidates = (version for version in candidates if version.deployment_key == definition.deployment_key)
        elif binding == "versionTag":
            tag = settings.get("versionTag", "")
            if versions is self.decisions and self._runtime.minor_version >= 10:  # Any other tag is plain text.
                tag = self._runtime.expressions.text(tag, token)
            candidates = (version for version in candidates if version.version_tag == tag)
        return versions.stand_ins.get((definition.tenant_id, resource_id)) or next(candidates, None)

    def deploy(self, files: Sequence[tuple[str, bytes]], tenant_id: str) -> Deployment:
        """All or nothing. If any file has changed, all get new versions, so that they can be bound to each other."""
        key = self._runtime.new_key()
        resources = self._read_all(files, tenant_id, key)
        _check_together(resources)
        subscriptions = [found for new in resources if isinstance(new, Definition) for found in self._starts(new)]
        current = [self._versions(type(new)).latest(tenant_id, new.id) for new in resources]
        pairs = zip(current, resources, strict=True)
        if all(old and (old.content, old.resource_name) == (new.content, new.resource_name) for old, new in pairs):
            return Deployment(key, tenant_id, current)  # type: ignore[arg-type]
        for old in current:
            if isinstance(old, Definition):
                self._close_starts(old)
        for new in resources:
            self._versions(type(new)).add(new)
        self._open_starts(subscriptions)
        return Deployment(key, tenant_id, resources)

    def check(self, name: str, content: bytes) -> None:
        """Raise `DeploymentRefused` if the file would be refused whatever was deployed with it. Nothing is deployed."""
        for resource in self._read(name, content, DEFAULT_TENANT, 0):
            if isinstance(resource, Definition):
                list(self._starts(resource))

    def _read_all(self, files: Sequence[tuple[str, bytes]], tenant_id: str, deployment_key: int) -> list[Resource]:
        if not files:
            raise InvalidArgument("Expected to deploy at least one resource, but none given")
        resources: list[Resource] = []
        problems = []
        for name, content in files:
            try:
                resources += self._read(name, content, tenant_id, deployment_key)
            except DeploymentRefused as refusal:
                problems += refusal.problems
        if problems:
            raise DeploymentRefused(problems)
        return resources

    def _read(self, name: str, content: bytes, tenant_id: str, deployment_key: int) -> Iterator[Resource]:
        def new(sort: type[R], resource_id: str, **more: Any) -> R:
            return sort(
                key=self._runtime.new_key(),
                id=resource_id,
                version=self._versions(sort).next_version(tenant_id, resource_id),
                tenant_id=tenant_id,
                resource_name=name,
                content=content,
                deployment_key=deployment_key,
                **more,
            )

        source = read_resource(name, content, self._runtime.minor_version)
        if isinstance(source, Model):
            for warning in source.warnings:
                self._runtime.warn(f"'{name}': {warning}.")
            for process in source.executable_processes:
                tag = process.setting("versionTag", "value")
                yield new(Definition, process.id, process=process, xml=source.xml, version_tag=tag)
        elif isinstance(source, DecisionGraph):
            requirements = new(Requirements, source.id, name=source.name, graph=source)
            requirements.decisions = [
                new(Decision, found.id, name=found.name, version_tag=found.version_tag or "", requirements=requirements)
                for found in source.decisions.values()
            ]
            yield from (*requirements.decisions, requirements)
        else:
            yield new(Form if source.is_form else File, source.id, version_tag=source.version_tag)

    def _starts(self, definition: Definition) -> Iterator[Subscription]:
        for start in definition.process.start_events:
            if start.event.kind in AWAITED:
                try:
                    yield self._runtime.events.prepare(start, definition, None)
                except Stuck as stuck:
                    raise DeploymentRefused([(definition.resource_name, Problem(start.id, str(stuck)))]) from None

    def _open_starts(self, subscriptions: list[Subscription]) -> None:
        for subscription in subscriptions:
            subscription.definition.start_subscriptions.append(subscription)
            self._runtime.events.open(subscription)

    def _close_starts(self, definition: Definition) -> None:
        for subscription in definition.start_subscriptions:
            self._runtime.events.close(subscription)

    def delete(self, key: int, drain: bool) -> None:
        """With `drain`, a process that has running instances is deleted too, and they run to their end."""
        sorts: list[Versions[Any]] = [self.processes, self.requirements, self.forms, self.files]
        resource: Resource | None = next((sort.by_key[key] for sort in sorts if key in sort.by_key), None)
        running = isinstance(resource, Definition) and resource.running > 0
        if resource is None or (resource.deleted and not running):
            raise NotFound(f"Expected to delete resource but no resource found with key `{key}`")
        if running and not drain:
            raise InvalidState(f"Expected to delete resource with key `{key}` but there are still running instances")
        was_latest, resource.latest, resource.deleted = resource.latest, False, True
        if isinstance(resource, Requirements):
            for decision in resource.decisions:
                decision.deleted = True
        elif isinstance(resource, Definition) and was_latest:
            self._close_starts(resource)
            if previous := self.processes.latest(resource.tenant_id, resource.id):
                previous.latest = True
                self._open_starts(list(self._starts(previous)))


def _check_together(resources: list[Resource]) -> None:
    """No id may be in two files, and whatever is bound to this deployment must be in it."""
    problems = []
    seen: dict[tuple[type, str], Resource] = {}
    for resource in resources:
        first = seen.setdefault((type(resource), resource.id), resource)
        if first is not resource:
            reason = f"the id '{resource.id}' is also in '{first.resource_name}'"
            problems.append((resource.resource_name, Problem(None, reason)))
    for resource in resources:
        for element in resource.process.walk() if isinstance(resource, Definition) else ():
            problems += [
                (
                    resource.resource_name,
                    Problem(element.id, f"'{wanted}' is bound to this deployment, but is not in it"),
                )
                for sort, wanted in _bound_to_deployment(element)
                if (sort, wanted) not in seen
            ]
    if problems:
        raise DeploymentRefused(problems)


def _bound_to_deployment(element: Element) -> Iterator[tuple[type, str]]:
    references = [(element.extensions.get(extension, {}), *target) for extension, target in _BOUND.items()]
    references += [(settings, "resourceId", File) for settings in element.linked_resources]
    for settings, attribute, sort in references:
        wanted = settings.get(attribute, "")
        if settings.get("bindingType") == "deployment" and wanted and not wanted.startswith("="):
            yield sort, wanted
