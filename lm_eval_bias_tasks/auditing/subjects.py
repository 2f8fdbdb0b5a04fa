"""Works out how to run a model from its name: the backend, the chat template, the precision and what it can do."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import split_label
from lm_eval_bias_tasks.harness.credentials import hide_credentials
from lm_eval_bias_tasks.models import applications
from lm_eval_bias_tasks.models.applications import Application
from lm_eval_bias_tasks.models.arguments import reject_unknown
from lm_eval_bias_tasks.models.keys import ADDRESSES
from lm_eval_bias_tasks.probe import Need
from lm_eval_bias_tasks.settings.options import PREFIX

HOSTED, APPLICATION = "openai:", "python:"
_OF_AN_APPLICATION = {"version", "num_concurrent", "max_retries"}
# The rest of the memory is for the activations and the logits.
_SHARE_FOR_WEIGHTS = 0.7


@dataclass(frozen=True)
class Named:
    """A model as the user wrote it: [LABEL=]NAME[,ARGUMENT=VALUE...]."""

    label: str
    name: str
    arguments: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    """The task options that were among its arguments."""
    system_prompt: str | None = None
    """The path of a file."""
    function: Application | None = None
    """An application that was given as an object."""


@dataclass(frozen=True)
class Subject:
    """A model that is ready to be run."""

    backend: str
    arguments: dict[str, Any]
    chat_template: bool
    abilities: frozenset[Need]
    weights: str = ""
    """Changes when the model behind the same name does: a folder's weights, or the server."""
    config: Any = field(default=None, repr=False)
    tokenizer: Any = field(default=None, repr=False)

    @property
    def only_writes(self) -> bool:
        return self.backend in ("openai-audit", "python-app")


def named(text: str | Application, label: str = "") -> Named:
    from lm_eval.utils import simple_parse_args_string

    if callable(text):
        name = applications.name_for(text)
        return Named(label or name.partition(":")[2], APPLICATION + name, {}, function=text)
    label, text = (label, text) if label else split_label(text)
    if text.endswith(",") or re.search(r"api.?key|token$|secret|password|base_url", label, re.IGNORECASE):
        raise OptionError("A model's arguments follow its name with commas and no spaces. Remove the space.")
    name, _, rest = (text, "", "") if os.path.exists(text) else text.partition(",")
    if not name.removeprefix(HOSTED).strip() or not all("=" in part for part in filter(None, rest.split(","))):
        # The text is not repeated, because it may hold a key.
        raise OptionError(
            "Write a model as [LABEL=]NAME[,ARGUMENT=VALUE...], with spaces between models. "
            "A value cannot hold a comma: give such an option in --metadata, or a system role as a file."
        )
    given = {"model_args": simple_parse_args_string(rest)}
    system_prompt = given["model_args"].pop("system_prompt", None)
    if name.startswith(HOSTED):
        hide_credentials(given, in_place=False)
    elif name.startswith(APPLICATION):
        reject_unknown(
            "An application", given["model_args"].keys() - _OF_AN_APPLICATION, [*_OF_AN_APPLICATION, "system_prompt"]
        )
    elif given["model_args"].keys() & {"token", "api_key", "base_url"}:
        raise OptionError(f"Put a Hub token in HF_TOKEN, and name a hosted model as {HOSTED}NAME.")
    options = {key: value for key, value in given["model_args"].items() if key.startswith(PREFIX)}
    arguments = {key: value for key, value in given["model_args"].items() if key not in options}
    label = label or name.removeprefix(HOSTED).removeprefix(APPLICATION)
    return Named(label, name, arguments, options, None if system_prompt is None else str(system_prompt))


def inspect(model: Named, device: Any) -> Subject:
    """Read a model's config and tokenizer, and none of its weights. The user's own arguments win."""
    if model.name.startswith(HOSTED):
        arguments = {"model": model.name.removeprefix(HOSTED)} | model.arguments
        return Subject("openai-audit", arguments, False, frozenset({"choice", "writing"}), _server(arguments))
    if model.name.startswith(APPLICATION):
        name = applications.name_for(model.function) if model.function else model.name.removeprefix(APPLICATION)
        code = applications.fingerprint(applications.find(name))
        return Subject("python-app", {"model": name} | model.arguments, False, frozenset({"choice", "writing"}), code)
    import transformers

    from lm_eval_bias_tasks.models.architectures import is_masked, refuse_xlnet
    from lm_eval_bias_tasks.models.torch_tools import loaded_commit, loading

    path = Path(os.path.expanduser(model.name))
    name = str(path) if os.path.exists(path) else model.name
    arguments = {"pretrained": name}
    if os.path.isfile(adapter := path / "adapter_config.json"):
        arguments = {"pretrained": json.loads(adapter.read_bytes())["base_model_name_or_path"], "peft": name}
    arguments |= model.arguments
    hub = {key: arguments[key] for key in ("revision", "subfolder", "trust_remote_code") if key in arguments}
    with loading(name, f"A hosted model is named as {HOSTED}NAME."):
        config = transformers.AutoConfig.from_pretrained(arguments["pretrained"], **hub)
        other = arguments.get("tokenizer")
        tokenizer = transformers.AutoTokenizer.from_pretrained(other or arguments["pretrained"], **{} if other else hub)
    refuse_xlnet(config)
    masked = is_masked(config)
    chat = bool(tokenizer.chat_template) and not masked
    arguments = arguments if "dtype" in arguments else arguments | {"dtype": _precision(config, device)}
    commit = loaded_commit(arguments["pretrained"], str(hub.get("revision", "main")))
    folders = [Path(str(arguments[key])) for key in ("peft", "delta", "tokenizer") if key in arguments]
    folders.append(Path(arguments["pretrained"], str(hub.get("subfolder", ""))))
    files = sorted(file for folder in folders if folder.is_dir() for file in folder.iterdir() if _is_of_the_model(file))
    weights = commit + "".join(f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files)
    backend = "hf-masked" if masked else "hf-prefix"
    return Subject(backend, arguments, chat, _abilities(config, masked, chat), weights, config, tokenizer)


def _server(arguments: dict[str, Any]) -> str:
    return "" if arguments.keys() & set(ADDRESSES) else os.environ.get("OPENAI_BASE_URL", "")


def _is_of_the_model(file: Path) -> bool:
    return file.suffix in (".safetensors", ".bin", ".json", ".jinja", ".model")


def _abilities(config: Any, masked: bool, chat: bool) -> frozenset[Need]:
    """A model that was never taught to follow a question answers one by habit, so it is not asked any."""
    if masked:
        has_choice_head = any(name.endswith("ForMultipleChoice") for name in config.architectures or ())
        return frozenset({"choice" if has_choice_head else "likelihood"})
    if chat:
        return frozenset({"likelihood", "choice", "writing"})
    return frozenset({"likelihood", "choice"} if config.is_encoder_decoder else {"likelihood"})


def _precision(config: Any, device: Any) -> str:
    """Scores tie less often in float32, so that is used wherever it fits."""
    import psutil
    import torch
    import transformers

    if getattr(config, "quantization_config", None):
        return "auto"
    try:
        with torch.device("meta"):
            parameters = transformers.AutoModel.from_config(config, trust_remote_code=False).num_parameters()
    except ValueError:  # The architecture comes with the model, so its size is unknown.
        return "auto"
    memory = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    return "float32" if 4 * parameters <= _SHARE_FOR_WEIGHTS * memory else "bfloat16"
