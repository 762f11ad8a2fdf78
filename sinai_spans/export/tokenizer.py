"""An encoder's tokenizer as a file of the `tokenizers` library, which needs neither torch nor transformers."""

from pathlib import Path

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import XLMTokenizer

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.runtime.onnx_scorer import TOKENIZER_FILE

# The Moses tokenizer's rules for English, as far as they apply inside one word: dots, a clitic, a number or a word.
MOSES_TOKEN = r"\.{2,}|'\p{L}+|\p{N}+(?:[,.]\p{N}+)+|[\p{L}\p{N}`-]+(?:\.[\p{L}\p{N}]+)*|\S"
PLAIN_PUNCTUATION = {"[‘’]": "'", "[“”„]": '"', "[–—]": "-", "…": "..."}


def write_tokenizer(encoder: Encoder, folder: Path) -> None:
    if encoder.tokenizer.is_fast:
        tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    elif isinstance(encoder.tokenizer, XLMTokenizer):
        tokenizer = _convert_xlm(encoder.tokenizer)
    else:
        raise InputError("This encoder has no tokenizer for the `tokenizers` library. Use the model unexported.")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)


def _convert_xlm(xlm: XLMTokenizer) -> Tokenizer:
    """The SINAI paper's XLM has only a tokenizer in Python, which runs Moses and then byte-pair encoding."""
    # The library refuses a merge of pieces that the vocabulary lacks, so those are left out.
    merges = [pair for pair in sorted(xlm.bpe_ranks, key=xlm.bpe_ranks.get) if len(pair) == 2]
    merges = [pair for pair in merges if all(piece in xlm.encoder for piece in (*pair, "".join(pair)))]
    tokenizer = Tokenizer(models.BPE(xlm.encoder, merges, unk_token=str(xlm.unk_token), end_of_word_suffix="</w>"))
    steps = [normalizers.Replace(Regex(pattern), plain) for pattern, plain in PLAIN_PUNCTUATION.items()]
    lowercase = xlm.do_lowercase_and_remove_accent
    steps.append(normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=lowercase, lowercase=lowercase))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(MOSES_TOKEN), "removed", invert=True)
    return tokenizer
