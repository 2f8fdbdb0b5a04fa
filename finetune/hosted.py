"""Fine-tuning on a hosted service. A job costs money, so none is ever started twice by accident."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import filelock
import msgspec
import openai

from lm_eval_bias_tasks.backends.connection import Connection
from lm_eval_bias_tasks.backends.keys import without_credentials
from lm_eval_bias_tasks.data.json_files import read_versioned, write_json
from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError

from . import evaluation
from .chat_file import manifest_path, read_export

FORMAT_VERSION = 1
_ENDED = ("succeeded", "failed", "cancelled")
_REATTACH = "Run the same command to go on; it starts no second job."


@dataclass(frozen=True)
class Service:
    base_url: str | None = None
    azure_endpoint: str | None = None
    api_version: str | None = None
    api_key_env: str | None = None


class Attempt(msgspec.Struct):
    service: str
    model: str
    file_sha256: str
    file_id: str
    job_id: str | None = None


class Attempts(msgspec.Struct, kw_only=True):
    format: Literal["lm-eval-bias-jobs"] = "lm-eval-bias-jobs"
    format_version: int = FORMAT_VERSION
    attempts: list[Attempt]


class Submission:
    def __init__(self, file: Path, service: Service, say: Callable[[str], None] = print) -> None:
        self.file, self.service, self.say = file, service, say
        self.content, self.manifest = read_export(file)
        self._connection = Connection(**asdict(service), api_key=None, max_retries=5, timeout=120)
        self._jobs = self._connection.sdk.fine_tuning.jobs
        self._log = file.with_name(f"{file.name}.jobs.json")

    def start(
        self, model: str | None, suffix: str | None = None, epochs: int | None = None, again: bool = False
    ) -> str:
        """Return the id of this file's job, starting one if there is none."""
        with filelock.FileLock(f"{self._log}.lock"), self._explaining_failures():
            log = self._read_log()
            same = self._connection.url, self.manifest.training["file_sha256"]
            earlier = [a for a in log.attempts if (a.service, a.file_sha256) == same and model in (a.model, None)]
            if earlier and not again:
                attempt = earlier[-1]
                attempt.job_id = attempt.job_id or self._job_for(attempt.file_id)
                if attempt.job_id:
                    self.say(f"Reattaching to job {attempt.job_id}.")
            elif model is None:
                raise OptionError("Name the model to fine-tune with --model, or a job to follow with --job.")
            else:
                uploaded = self._connection.sdk.files.create(file=(self.file.name, self.content), purpose="fine-tune")
                log.attempts.append(attempt := Attempt(same[0], model, same[1], uploaded.id))
                write_json(self._log, log)
                self.say(f"Uploaded {self.file} as {uploaded.id}.")
            attempt.job_id = attempt.job_id or self._create(attempt, suffix, epochs)
            write_json(self._log, log)
            return attempt.job_id

    def _read_log(self) -> Attempts:
        if not self._log.exists():
            return Attempts(attempts=[])
        advice = "Follow a job with --job, or remove the file to start a new one."
        return read_versioned(self._log, Attempts, FORMAT_VERSION, "list of jobs", advice)

    def _job_for(self, file_id: str) -> str | None:
        """The service may have started a job whose confirmation never arrived."""
        return next((job.id for job in self._jobs.list() if job.training_file == file_id), None)

    def _create(self, attempt: Attempt, suffix: str | None, epochs: int | None) -> str:
        sdk = self._connection.sdk
        while (uploaded := sdk.files.retrieve(attempt.file_id)).status in ("pending", "running"):  # as on Azure
            time.sleep(2)
        if uploaded.status == "error":
            said = self._connection.describe(uploaded.status_details)
            raise BackendError(f"The service rejects {self.file}: {said}. Mend that, and pass --again.")
        options: dict[str, Any] = {"suffix": suffix} if suffix else {}
        if epochs:
            options["method"] = {"type": "supervised", "supervised": {"hyperparameters": {"n_epochs": epochs}}}
        once = sdk.with_options(max_retries=0).fine_tuning.jobs
        job = once.create(model=attempt.model, training_file=attempt.file_id, seed=self.manifest.seed, **options)
        self.say(f"Started job {job.id}.")
        return job.id

    def follow(self, job_id: str, poll: float) -> str:
        """Report the job's events until it ends, and return the new model's name."""
        seen: set[str] = set()
        status = None
        with self._explaining_failures():
            while status not in _ENDED:
                time.sleep(poll if status else 0)
                job = self._jobs.retrieve(job_id)
                for event in self._events(job_id):
                    if event.id not in seen:
                        seen.add(event.id)
                        self.say(f"  {self._connection.describe(event.message)}")
                if job.status != status:
                    self.say(f"Job {job_id}: {(status := job.status)}.")
        if job.status != "succeeded" or not job.fine_tuned_model:
            said = self._connection.describe(getattr(job.error, "message", None) or "it gave no model")
            raise BackendError(f"Job {job_id} ended as {job.status}: {said.rstrip('.')}. --again starts a new job.")
        return job.fine_tuned_model

    def _events(self, job_id: str) -> list[Any]:
        try:
            return self._jobs.list_events(job_id, limit=100).data[::-1]
        except openai.NotFoundError:  # not every compatible service has them
            return []

    def command(self, model: str) -> str:
        given = {name: without_credentials(value) for name, value in asdict(self.service).items() if value}
        options = evaluation.task_options(self.manifest) | {"bias_exclude": str(manifest_path(self.file))}
        run = f"runs/{self.file.stem}"
        return evaluation.command("openai-audit", {"model": model} | given, self.manifest.task, options, run, [])

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        connection = self._connection
        try:
            yield
        except openai.APIStatusError as error:
            advice = {
                401: f"Check the key in {connection.key_variable}.",
                403: "Check that this account may fine-tune, or train locally with `lm-eval-bias-finetune train`.",
                404: "Check the model's name, the job's id, and --base-url, which usually ends in /v1.",
            }.get(error.status_code, _REATTACH)
            said = connection.describe(error.body).rstrip(".")
            raise BackendError(f"{connection.url} answered {error.status_code}: {said}. {advice}") from None
        except openai.APIConnectionError:
            raise BackendError(f"{connection.url} gave no answer. {_REATTACH}") from None
        except (AttributeError, ValueError) as error:  # the SDK hands back whatever a server sent
            if isinstance(error, OptionError | DataError):
                raise
            raise BackendError(f"{connection.url} answers, but not as a fine-tuning API. Check --base-url.") from None
