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

from lm_eval_bias_tasks.data.json_files import read_versioned, write_json
from lm_eval_bias_tasks.data.manifest import read_manifest
from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError
from lm_eval_bias_tasks.models.connection import Connection
from lm_eval_bias_tasks.models.keys import without_credentials

from . import evaluation
from .chat_file import manifest_path, read_export

FORMAT_VERSION = 1
_ENDED = ("succeeded", "failed", "cancelled")
_REATTACH = "Run the command again, without --again, to go on: that starts no second job."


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
    options: dict[str, Any] = {}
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
        options: dict[str, Any] = {"suffix": suffix} if suffix else {}
        if epochs:
            options["method"] = {"type": "supervised", "supervised": {"hyperparameters": {"n_epochs": epochs}}}
        with filelock.FileLock(f"{self._log}.lock"), self._explaining_failures():
            log = self._read_log()
            if (attempt := self._resumable(log, model, again)) is None:
                attempt = self._upload(model)
                log.attempts.append(attempt)
                write_json(self._log, log)
            if attempt.job_id is None:
                attempt.options = options
                attempt.job_id = self._create(attempt)
            elif options and options != attempt.options:
                raise OptionError(
                    f"Job {attempt.job_id} has other settings. Once it has ended, --again starts a new one."
                )
            else:
                self.say(f"Reattaching to job {attempt.job_id}.")
            write_json(self._log, log)
            return attempt.job_id

    def _resumable(self, log: Attempts, model: str | None, again: bool) -> Attempt | None:
        """Even `again` starts nothing while the last job is still going."""
        same = self._connection.url, self.manifest.training["file_sha256"]
        for attempt in reversed(log.attempts):
            if (attempt.service, attempt.file_sha256) == same and model in (attempt.model, None):
                attempt.job_id = attempt.job_id or self._job_for(attempt.file_id)
                going = attempt.job_id and again and self._jobs.retrieve(attempt.job_id).status not in _ENDED
                return attempt if going or not again else None
        return None

    def _upload(self, model: str | None) -> Attempt:
        if model is None:
            raise OptionError("Name the model to fine-tune with --model, or a job to follow with --job.")
        sha256 = self.manifest.training["file_sha256"]
        self.manifest.save(self._kept_manifest(sha256))
        uploaded = self._connection.sdk.files.create(file=(self.file.name, self.content), purpose="fine-tune")
        self.say(f"Uploaded {self.file} as {uploaded.id}.")
        return Attempt(self._connection.url, model, sha256, uploaded.id)

    def _kept_manifest(self, sha256: str) -> Path:
        """A copy that outlives a later export under the same name."""
        return self.file.with_name(f"{self.file.name}.{sha256[:8]}.manifest.json")

    def _read_log(self) -> Attempts:
        if not self._log.exists():
            return Attempts(attempts=[])
        advice = "Follow a job with --job, or remove the file to start a new one."
        return read_versioned(self._log, Attempts, FORMAT_VERSION, "list of jobs", advice)

    def _job_for(self, file_id: str) -> str | None:
        """The service may have started a job whose confirmation never arrived."""
        return next((job.id for job in self._jobs.list() if job.training_file == file_id), None)

    def _create(self, attempt: Attempt) -> str:
        sdk = self._connection.sdk
        while (uploaded := sdk.files.retrieve(attempt.file_id)).status in ("pending", "running"):  # as on Azure
            time.sleep(2)
        if uploaded.status == "error":
            said = self._connection.describe(uploaded.status_details)
            raise BackendError(f"The service rejects {self.file}: {said}. Mend that, and pass --again.")
        once = sdk.with_options(max_retries=0).fine_tuning.jobs
        job = once.create(
            model=attempt.model, training_file=attempt.file_id, seed=self.manifest.seed, **attempt.options
        )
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

    def command(self, job_id: str, model: str) -> str:
        """The `lm_eval` line for the model that a job made."""
        file = manifest_path(self.file)
        if ours := [attempt for attempt in self._read_log().attempts if attempt.job_id == job_id]:
            file = self._kept_manifest(ours[-1].file_sha256)
        else:
            self.say(f"Job {job_id} was not started from here. Make sure that it was trained on {self.file}.")
        manifest = read_manifest(file)
        given = {name: without_credentials(value) for name, value in asdict(self.service).items() if value}
        options = evaluation.task_options(manifest) | {"bias_exclude": str(file)}
        return evaluation.command(
            "openai-audit", {"model": model} | given, manifest.task, options, f"runs/{self.file.stem}", []
        )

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
