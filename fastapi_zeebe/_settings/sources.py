"""The pydantic-settings source that knows Camunda's names, units and env files."""

from collections.abc import Collection
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, PydanticBaseSettingsSource

from fastapi_zeebe._settings.environment import Environment, Layer

# Two ways to give one thing. A source that gives it either way beats every later source, in both ways.
_ALTERNATIVES = (
    ("client_secret", "client_secret_file"),
    ("mtls_ca", "ca_path"),
    ("mtls_cert", "mtls_cert_path"),
    ("mtls_key", "mtls_key_path"),
)


class LayerSource(PydanticBaseSettingsSource):
    """A source of settings from one layer of the environment, in place of pydantic's `standard` source for it.

    It reads the library's own settings, `names`. Fields that a subclass adds are left to the standard source.
    """

    def __init__(
        self, standard: EnvSettingsSource, environment: Environment, layer: Layer, names: Collection[str]
    ) -> None:
        super().__init__(standard.settings_cls)
        self._standard = standard
        self._environment = environment
        self._layer = layer
        self._names = names

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        return self._environment.settings([field_name], self._layer).get(field_name), field_name, False

    def __call__(self) -> dict[str, Any]:
        values = self._environment.settings(self._names, self._layer)
        for alternatives in _ALTERNATIVES:
            if any(map(self.current_state.get, alternatives)):
                for name in alternatives:
                    values.pop(name, None)
        return self._added_fields() | values

    def _added_fields(self) -> dict[str, Any]:
        if len(self._names) == len(self.settings_cls.model_fields):
            return {}
        # Hide our variables from pydantic, which would refuse `a, b` as a list.
        ours = {self._environment.prefix + name.upper() for name in self._names}
        standard = self._standard
        fold_case = str if standard.case_sensitive else str.lower
        variables = {fold_case(name): value for name, value in self._layer.variables.items()} | {**standard.env_vars}
        standard.env_vars = {
            name: value for name, value in variables.items() if name.upper().partition("__")[0] not in ours
        }
        # The dotenv source's own call would also report each of Camunda's names as an unknown field.
        return EnvSettingsSource.__call__(standard)
