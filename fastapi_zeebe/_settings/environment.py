"""Reading settings and per-type options from environment variables and env files."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import JobOptions, suggestion
from fastapi_zeebe._settings.camunda_names import CAMUNDA_NAMES, IN_MILLISECONDS, SAAS_NAMES, SPRING_MODE, relaxed

DEFAULT_PREFIX = "ZEEBE_"

# These may be given as JSON, or part by part as in `BACKOFF__MAX`.
_STRUCTURED = {
    *("backoff", "rate_limit", "breaker", "tenants", "errors", "fetch_variables"),
    *("deploy", "deploy_tenants", "log_variables"),
}
_VARIABLE_NAME = re.compile(r"[\w.-]+")


class Values(dict[str, Any]):
    """Values by the name of their setting. `origins` has the variable that each was read from."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[str, str] = {}


class Layer:
    """The variables of one place: the process's environment, or env files. Names are in capitals."""

    def __init__(self, variables: Mapping[str, str | None]) -> None:
        # Sourcing a CRLF file leaves a carriage return on each value, and charts render unset values as empty.
        self.variables = {name.upper(): value.strip() for name, value in variables.items() if value and value.strip()}
        self._spellings = {relaxed(name): name for name in self.variables if name.startswith(("CAMUNDA", "ZEEBE"))}

    def spelling_of(self, camunda_name: str) -> str | None:
        """The variable that is set for one of Camunda's names, however its words are separated."""
        return camunda_name if camunda_name in self.variables else self._spellings.get(relaxed(camunda_name))

    def read(self, variable: str, setting: str) -> Any:
        """The variable's value for a setting, or `None` if it is not set."""
        text = self.variables.get(variable)
        if text is not None and variable in IN_MILLISECONDS:
            return _seconds_from_milliseconds(variable, text) or None
        if setting not in _STRUCTURED:
            return text
        try:
            value = json.loads(text) if text and text[0] in "[{" else text
        except ValueError:
            raise ConfigurationError(f"{variable} is not valid JSON") from None
        prefix = f"{variable}__"
        parts = {
            name.removeprefix(prefix).lower(): part for name, part in self.variables.items() if name.startswith(prefix)
        }
        if not parts:
            return value
        return ({"rate": value} if isinstance(value, str) else dict(value or {})) | parts


class Environment:
    """The process's environment variables, and beneath them those of env files.

    Args:
        env_file: The setting of that name. This file must exist.
        prefix: What our variables begin with. Camunda's names are read only with the default, since another prefix
            is how an app keeps the settings of two engines apart.
        optional_files: pydantic-settings' `env_file`. A missing one is skipped, and a later one beats an earlier.
    """

    def __init__(
        self,
        env_file: str | Path | None = None,
        *,
        prefix: str = DEFAULT_PREFIX,
        optional_files: Sequence[str | Path] = (),
    ) -> None:
        self.prefix = prefix.upper()
        self._camunda_names = CAMUNDA_NAMES if self.prefix == DEFAULT_PREFIX else {}
        self.process = Layer(os.environ)
        paths = [path for path in (Path(file).expanduser() for file in optional_files) if path.is_file()]
        if env_file := env_file or self.process.variables.get(f"{self.prefix}ENV_FILE"):
            paths.append(Path(env_file))
        self.files = Layer({name: value for path in paths for name, value in _read_env_file(path)})
        self._layers = [self.process, self.files]

    def settings(self, names: Collection[str], layer: Layer) -> Values:
        """The values that one layer has for these settings."""
        values = Values()
        for name in names:
            camunda_variables = filter(None, map(layer.spelling_of, self._camunda_names.get(name, ())))
            for variable in (self.prefix + name.upper(), *camunda_variables):
                if (value := layer.read(variable, name)) is not None:
                    values[name], values.origins[name] = value, variable
                    break
        return values

    def origin_of(self, name: str) -> str | None:
        """The variable that gives a setting its value, if any does."""
        return next(filter(None, (self.settings([name], layer).origins.get(name) for layer in self._layers)), None)

    def job_options(self, job_type: str) -> Values:
        """The options that `<prefix>JOBS__<TYPE>__<OPTION>` variables set for one job type."""
        values = Values()
        for layer in self._layers:
            for name in JobOptions.model_fields.keys() - values.keys():
                variable = self._job_variable(job_type, name)
                if (value := layer.read(variable, name)) is not None:
                    values[name], values.origins[name] = value, variable
        return values

    def saas_variables(self) -> list[str]:
        """The variables that point other clients at a SaaS cluster without giving its address."""
        found: list[str | None] = []
        for layer in self._layers if self._camunda_names else ():
            found += map(layer.spelling_of, SAAS_NAMES)
            if (mode := layer.spelling_of(SPRING_MODE)) and layer.variables[mode].lower() == "saas":
                found.append(mode)
        return sorted(set(filter(None, found)))

    def near_misses(self, names: Collection[str]) -> dict[str, str]:
        """Each variable that is nearly the name of one of these settings, with the name that was probably meant."""
        known = {self.prefix + name.upper() for name in names}.union(*self._camunda_names.values())
        accepted = {relaxed(name) for names in self._camunda_names.values() for name in names}
        unknown = [
            variable
            for variable in self._variables_from(self.prefix)
            if variable.partition("__")[0] not in (*known, f"{self.prefix}JOBS") and relaxed(variable) not in accepted
        ]
        if not unknown:
            return {}
        from difflib import get_close_matches

        return {name: match for name in unknown for match in get_close_matches(name, known, n=1, cutoff=0.9)}

    def refuse_unmatched(self, job_types: Collection[str]) -> None:
        """Raise for a per-type variable that matches no handler: a typo there would silently lift a limit."""
        given = self._variables_from(f"{self.prefix}JOBS__")
        if not given:
            return
        known = [self._job_variable(job_type, name) for job_type in job_types for name in JobOptions.model_fields]
        for variable in given:
            parent = variable.rpartition("__")[0]
            if variable not in known and not (parent in known and parent.rpartition("__")[2].lower() in _STRUCTURED):
                hint = "; use MAX_RUNTIME or LEASE" if variable.endswith("__TIMEOUT") else suggestion(variable, known)
                raise ConfigurationError(f"{variable} matches no handler and option{hint}")

    def _variables_from(self, prefix: str) -> list[str]:
        return [variable for layer in self._layers for variable in layer.variables if variable.startswith(prefix)]

    def _job_variable(self, job_type: str, option: str) -> str:
        return f"{self.prefix}JOBS__{re.sub(r'[^A-Z0-9]', '_', job_type.upper())}__{option.upper()}"


def _seconds_from_milliseconds(variable: str, text: str) -> float:
    try:
        return float(text) / 1000
    except ValueError:
        raise ConfigurationError(f"{variable} is not a number of milliseconds") from None


def _read_env_file(path: Path) -> Iterator[tuple[str, str | None]]:
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as stream:
            lines = list(parse_stream(stream))
    except OSError as error:
        raise ConfigurationError(f"env_file {str(path)!r} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"env_file {str(path)!r} is not UTF-8 text: save it as UTF-8") from None
    for line in lines:
        if line.error or (line.key is not None and not _VARIABLE_NAME.fullmatch(line.key)):
            # The parser counts from the blank lines before it. The line is not quoted, as it may hold a secret.
            text = line.original.string
            number = line.original.line + text.removesuffix(text.lstrip()).count("\n")
            raise ConfigurationError(
                f"env_file {str(path)!r} cannot be read: line {number} is not `NAME=value` or `export NAME=value`"
            )
        if line.key is not None:
            yield line.key, line.value
