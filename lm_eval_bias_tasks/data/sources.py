"""Where a published benchmark comes from, and downloads that are checked."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import DataError


@dataclass(frozen=True)
class Source:
    """A published file of items. Give either the `folder` that ships it, or `downloads` and `by_hand`."""

    file_name: str
    digest: str
    """Of the items' content, so that it holds for every copy. `lm-eval-bias data FILE` prints it."""
    licence: str
    credit: str
    downloads: dict[str, Callable[[], bytes]] = field(default_factory=dict)
    """Functions that return the file, by the name of the place that they ask. They are tried in turn."""
    by_hand: str = ""
    """How a person gets the file if no download works, such as "download https://..."."""
    folder: Path | None = None


def verified(content: bytes, sha256: str) -> bytes:
    if hashlib.sha256(content).hexdigest() != sha256.lower():
        raise DataError("the file is cut or altered (its SHA-256 differs)")
    return content


def fetch_verified(url: str, sha256: str) -> bytes:
    """Download the file at `url`, or raise `DataError` if that fails or its hash is not `sha256`."""
    return verified(fetch(url), sha256)


def verified_blob(content: bytes, sha1: str) -> bytes:
    """Check a file against the hash that git has for it."""
    if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != sha1:
        raise DataError("the file is cut or altered (its git hash differs)")
    return content


def fetch(url: str) -> bytes:
    import pooch

    with _download_folder() as folder:
        file = Path(folder, "download")
        pooch.HTTPDownloader(timeout=60)(url, file, None)
        return file.read_bytes()


def fetch_from_hub(repository: str, file: str, revision: str) -> bytes:
    """Download one `file` of a data set on the Hugging Face Hub, with the user's token if there is one."""
    from huggingface_hub import hf_hub_download

    where: dict[str, Any] = {"repo_type": "dataset", "revision": revision, "endpoint": os.environ.get("HF_ENDPOINT")}
    with _download_folder() as folder:
        return Path(hf_hub_download(repository, file, cache_dir=folder, **where)).read_bytes()


@contextlib.contextmanager
def _download_folder() -> Iterator[str]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
    except DataError:
        raise
    except Exception as error:  # The two libraries' errors have no common class, and may repeat a signed address.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        raise DataError(f"HTTP {status}" if status else f"no complete answer ({type(error).__name__})") from None


moved.keep(__name__)
