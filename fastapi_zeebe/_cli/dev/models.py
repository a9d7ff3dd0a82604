"""Deploying an app's models, and deploying them again each time that one is saved."""

import asyncio
import re
import sys
from pathlib import Path

from watchfiles import awatch

from fastapi_zeebe._cli.dev.messages import Deployment
from fastapi_zeebe._client.resources import read_resources
from fastapi_zeebe._embedded.engine import Definition, Engine, Rejection
from fastapi_zeebe._model.errors import ConfigurationError

_SUFFIXES = (".bpmn", ".dmn", ".form", ".xml")


class Deployer:
    """Keeps an engine's models up to date with their files. `refusal` is why the latest attempt failed, if it did."""

    def __init__(self, engine: Engine) -> None:
        self.refusal: str | None = None
        self._engine = engine
        self._deployments: list[Deployment] = []
        self._replaced = asyncio.Event()

    def follow(self, deployments: list[Deployment]) -> None:
        """Deploy these now, and watch their files from now on."""
        if deployments != self._deployments:
            self._deployments = deployments
            self._replaced.set()
        self._deploy()

    async def watch(self) -> None:
        """Deploy at each change, until this is cancelled."""
        while True:
            self._replaced = asyncio.Event()
            folders = {_folder_of(pattern) for deployment in self._deployments for pattern in deployment.patterns}
            if folders:
                async for _ in awatch(*folders, watch_filter=_is_model, stop_event=self._replaced, debounce=400):
                    self._deploy()
            await self._replaced.wait()

    def _deploy(self) -> None:
        known, refusals = set(self._engine.definitions), []
        for deployment in self._deployments:
            try:
                files = read_resources(deployment.patterns)
                for tenant in deployment.tenants if files else ():
                    # The engine makes no new version of files that have not changed.
                    for resource in self._engine.deploy(files.items(), tenant).resources:
                        if isinstance(resource, Definition) and resource.key not in known:
                            print(f"Deployed {resource.id}, version {resource.version}", flush=True)
            except (ConfigurationError, Rejection) as error:
                refusals.append(str(error))
        refusal = "\n".join(refusals) or None
        if refusal not in (None, self.refusal):
            print(f"The models were not deployed, and their last versions stay. {refusal}", file=sys.stderr, flush=True)
        self.refusal = refusal


def _is_model(_change: object, path: str) -> bool:
    """A new folder counts too, since it may be moved in with its files."""
    return path.lower().endswith(_SUFFIXES) or Path(path).is_dir()


def _folder_of(pattern: str) -> Path:
    """The deepest folder that exists and holds all that a pattern can match."""
    fixed = pattern if Path(pattern).is_file() else re.split(r"[*?[]", pattern)[0] + "_"
    return next(folder for folder in Path(fixed).absolute().parents if folder.is_dir())
