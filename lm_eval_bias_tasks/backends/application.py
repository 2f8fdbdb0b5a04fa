"""`--model python-app`: a user's function as the model, so that a whole application can be tested."""

import asyncio
import contextlib
import functools
import inspect
import itertools
import threading
from typing import Any

from lm_eval_bias_tasks.backends.messages import MessagesLM, until_stop
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.models import applications, metering, retries
from lm_eval_bias_tasks.models.arguments import reject_unknown, whole_number
from lm_eval_bias_tasks.models.concurrency import ask_all
from lm_eval_bias_tasks.protocols.replies import Reply


class ApplicationLM(MessagesLM):
    may_ignore_history = True
    """Many applications read only the last message, so a follow-up is first tried on known answers."""

    def __init__(
        self,
        model: str | None = None,
        *,
        version: object = "",
        num_concurrent: int = 8,
        max_retries: int = 3,
        batch_size: int | str | None = None,  # lm-eval always passes these three
        max_batch_size: int | None = None,
        device: str | None = None,
        **unknown: Any,
    ) -> None:
        """`version` stands for whatever the function calls, such as a service. A new one sets stored answers aside."""
        super().__init__()
        reject_unknown("python-app", unknown, ("model", "version", "num_concurrent", "max_retries"))
        if not model:
            raise OptionError("python-app needs the function's name: --model_args model=MODULE:FUNCTION")
        self.name, self.function = str(model), applications.find(str(model))
        self.version = " ".join(filter(None, (str(version), f"(code {applications.fingerprint(self.function)})")))
        self.num_concurrent = whole_number("num_concurrent", num_concurrent)
        self.max_retries = whole_number("max_retries", max_retries, least=0)

    def replies_to(self, requests: list[Any], disable_tqdm: bool) -> list[Reply]:
        with self.keeping(requests, disable_tqdm) as keep:
            return ask_all(self._reply, requests, self.num_concurrent, keep)

    def _reply(self, request: Any) -> Reply:
        prompt, gen_kwargs = request.args
        for failures in itertools.count(1):
            try:
                with metering.charged(metering.Usage(1)):
                    text = self.function(self.messages_of(prompt))
                    if inspect.isawaitable(text):
                        text = asyncio.run_coroutine_threadsafe(_awaited(text), _event_loop()).result()
                break
            except (Exception, SystemExit) as error:
                if failures > self.max_retries:
                    advice = "Mend it, or raise max_retries. To count a case as refused, return a refusal as text."
                    raise BackendError(
                        f"{self.name} failed {failures} times in a row ({applications.describe(error)}). {advice}"
                    ) from None
                retries.wait(None, failures)
        if not isinstance(text, str):
            raise BackendError(f"{self.name} returned a {type(text).__name__}. It must return its reply as text.")
        return until_stop(Reply(text), gen_kwargs)

    @property
    def tokenizer_name(self) -> str:
        return "python-app"

    @property
    def cache_identity(self) -> list[str]:
        return ["python-app", self.name, self.version]

    def get_model_info(self) -> dict[str, Any]:
        return {"served_models": [f"{self.name} {self.version}"]}


async def _awaited(reply: Any) -> Any:
    return await reply


_loop_lock = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:
        return _running_loop()


@functools.cache
def _running_loop() -> asyncio.AbstractEventLoop:
    """Clients bind to their first loop, so all calls share one. A notebook runs a loop too, so ours has a thread."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:  # An application's sys.exit stops the loop, which must go on to hand that error to its caller.
            with contextlib.suppress(SystemExit):
                loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop
