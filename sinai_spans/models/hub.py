"""`hf:NAME_OR_DIR`: a model in the form of the Hugging Face Hub, and the folder that holds it here."""

from functools import partial, partialmethod
from pathlib import Path

from sinai_spans.errors import InputError, first_line, require_training_extra
from sinai_spans.io.files import read_json
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, SCALARS_FOLDER, is_own_folder

PREFIX = "hf:"
# A repository often holds its weights in several forms, and earlier checkpoints in folders.
TOKENIZER_AND_CONFIG = ["*.json", "*.txt", "*.model", "*.codes"]
UNNEEDED = [f"*{CHECKPOINT_FOLDER}/*", f"*{SCALARS_FOLDER}/*"]


def hub_folder(name: str) -> Path:
    """The folder that `name` is; or else the download of `NAME` or `NAME@REVISION`, which is cached for use offline."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return folder
    repository, _, revision = name.partition("@")
    if not repository or folder.is_absolute() or name.startswith((".", "~")) or repository.count("/") > 1:
        raise InputError(f"There is no model folder {name!r}. After {PREFIX} comes a folder, or a name on the Hub.")
    try:
        return _download(repository, revision or None)
    except InputError:
        raise
    except Exception as error:  # the Hub's client and requests share no base class
        raise InputError(
            f"{name} is not a folder, and cannot be fetched from the Hugging Face Hub: {first_line(error)}."
        ) from error


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download, utils

    class LateBar(utils.tqdm):  # type: ignore[name-defined]
        """A model that is in the cache shows no bar."""

        __init__ = partialmethod(utils.tqdm.__init__, delay=2)  # type: ignore[attr-defined]

    download = partial(snapshot_download, repository, revision=revision, tqdm_class=LateBar)
    folder = Path(hf_hub_download(repository, CONFIG_FILE, revision=revision)).parent
    # The config says which packages the model needs, so a missing one is named before the weights are downloaded.
    if is_own_folder(folder):
        stored = read_json(folder / CONFIG_FILE)
        if not stored.get("export") and stored["settings"]["family"] != "lexicon":
            require_training_extra("A model that is not exported", "torch", "transformers")
        return Path(download(ignore_patterns=UNNEEDED))
    require_training_extra("A Hugging Face token classifier", "torch", "transformers")
    for weights in ("*.safetensors", "pytorch_model*.bin"):
        folder = Path(download(allow_patterns=[*TOKENIZER_AND_CONFIG, weights], ignore_patterns="*/*"))
        if any(folder.glob(weights)):
            break
    return folder
