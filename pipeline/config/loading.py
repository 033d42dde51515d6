"""A config from a YAML file and KEY=VALUE overrides.

YAML's guesses at types are off: every value is text until the schema says what it is. So a column named `no`
or `01` stays itself, and `1e-3` is a number.
"""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from pipeline import secrets
from pipeline.config.schema import Config, all_keys
from pipeline.errors import ConfigError, brief

MOST_BYTES = 4 << 20
MOST_VALUES = 500_000  # after aliases are expanded
_NULLS = ("", "~", "null", "Null", "NULL")
_MAPPINGS = ("model.class_weight", "tune.grid")
_HINTS = {"'>'": "; put an operator such as '>=' in quotes", r"'\t'": "; indent with spaces, not tabs"}


def load_config(arguments: Sequence[str], defaults: Mapping[str, Any] | None = None, file: str | None = None) -> Config:
    """`arguments` is an optional file name, unless `file` is given, then overrides. `defaults` has dotted keys."""
    values, arguments = dict(defaults or {}), list(arguments)
    for argument in arguments:
        secrets.remember(argument)
    if file is not None or (arguments and ("=" not in arguments[0] or _is_file(arguments[0]))):
        path = Path(arguments.pop(0) if file is None else file).expanduser()
        values |= {
            "mlflow.experiment": path.stem,
            "mlflow.model_name": re.sub(r"[\\:@?#%]", "-", path.stem).strip(" ."),
        }
        values |= _read_file(path)
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals:
            raise ConfigError(f"expected KEY=VALUE, not {argument!r}")
        for name, value in _flatten({key.strip(): _override_value(key, text)}):
            parent = next((each for each in _MAPPINGS if name.startswith(each + ".")), None)
            if parent:  # one entry of a mapping, such as tune.grid.C
                held = values.get(parent)
                values[parent] = (held if isinstance(held, dict) else {}) | {name.removeprefix(parent + "."): value}
            else:
                values[name] = value
    return validate(values)


def config_of(mapping: Mapping[str, Any]) -> Config:
    """From Python's values, which become the text that a YAML file would give."""
    if not isinstance(mapping, Mapping):
        raise ConfigError(f"a config is a mapping or the path of a YAML file, not {type(mapping).__name__}")
    return load_config([], dotted(_as_text(mapping)))


def dotted(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Turns nested sections into keys such as "model.C"."""
    return dict(_flatten(mapping))


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_text(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(_as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def validate(values: Mapping[str, Any]) -> Config:
    keys = all_keys()
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in keys:
            raise ConfigError(_unknown(key, keys))
        if isinstance(value, str):
            secrets.remember(value)
        section, _, name = key.rpartition(".")
        if value is not None:  # null restores the default
            (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        raise ConfigError(_explain(error, values)) from None


def flat(config: Config) -> dict[str, Any]:
    return dotted(config.model_dump())


def _is_file(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml")) and Path(text).is_file()


def _unknown(key: str, keys: list[str]) -> str:
    if inside := [known for known in keys if known.startswith(key + ".")]:
        return f"{key} is a section, and takes keys such as {inside[0]}"
    folded = {known.lower(): known for known in keys}
    close = [known for known in keys if known.rpartition(".")[2].lower() == key.rpartition(".")[2].lower()]
    close = close or [folded[match] for match in difflib.get_close_matches(key.lower(), folded, 1)]
    return f"unknown config key {key!r}" + (f": did you mean {close[0]}?" if close else "")


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    def key_of(problem: Any) -> str:
        return ".".join(map(str, problem["loc"][:2]))

    key = key_of(error.errors()[0])
    reasons = [each["msg"].removeprefix("Value error, ") for each in error.errors() if key_of(each) == key]
    reason = "; or ".join(dict.fromkeys(text.removeprefix("Input ").split(", unable")[0] for text in reasons[:3]))
    return f"bad value for {key}: {reason} (got {repr(values[key])[:100]})" if key in values else reason


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    sections = {key.partition(".")[0] for key in all_keys() if "." in key}
    for key, value in mapping.items():
        if not prefix and key in sections and (value is None or isinstance(value, dict)):
            yield from _flatten(value or {}, key + ".")
        else:
            yield prefix + key, value


def _override_value(key: str, text: str) -> Any:
    if text.startswith(("[", "{")) and text.rstrip().endswith(("]", "}")):
        return _parse(text, key)
    return None if text in _NULLS else text


def _read_file(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config file {path}: {error.strerror}") from None
    if raw.startswith(b"PAR1"):
        raise ConfigError(f"{path} is data, not a config: pass it as data.train={path}")
    if len(raw) > MOST_BYTES:
        raise ConfigError(f"the config file {path} is over the limit of {MOST_BYTES >> 20} MiB")
    # YAML does not indent with the no-break spaces that a web page leaves in pasted text.
    spaced = re.sub(rb"(?m)(?<=:)\xc2\xa0|^( |\xc2\xa0)+", lambda found: found[0].replace(b"\xc2\xa0", b" "), raw)
    document = _parse(spaced, str(path))
    if not isinstance(document, dict | None):
        raise ConfigError(f"{path} must hold a mapping of config keys")
    values: dict[str, Any] = {}
    for key, value in _flatten(document or {}):
        if key in values:
            raise ConfigError(f"{path} sets {key} twice")
        values[key] = value
    return values


def _parse(text: str | bytes, source: str) -> Any:
    """Lists, mappings and text. `yaml.load` would take a repeated key in silence, and aliases without a bound."""
    remaining = iter(range(MOST_VALUES))

    def build(node: yaml.Node) -> Any:
        if next(remaining, None) is None:
            raise ConfigError(f"{source} expands to more than the limit of {MOST_VALUES:,} values")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [build(each) for each in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{where}: a key must be plain text")
            if key.value in own:
                raise ConfigError(f"{where}: the key {key.value!r} appears twice")
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged |= build(value)
            else:
                own[key.value] = build(value)
        return merged | own

    try:
        documents = [build(node) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except RecursionError:
        raise ConfigError(f"{source} is nested too deeply") from None
    except yaml.MarkedYAMLError as error:  # without its snippet of the file, which may cut through a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = next((text for sign, text in _HINTS.items() if sign in str(error.problem)), "")
        raise ConfigError(f"{source}, line {line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{source} is not YAML text in UTF-8: {brief(error)}") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise ConfigError(f"{source} holds {len(documents)} YAML documents, and a config is one")
    return documents[0] if documents else None
