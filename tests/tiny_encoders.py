"""A tiny random model of each encoder class, with that class's real tokenizer."""

import sentencepiece
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

from sinai_spans.experiments.sample import CHARACTERS
from sinai_spans.text.words import split_nltk

PAPER_KINDS = ["bert", "electra", "roberta", "xlm-roberta", "t5", "xlnet", "mpnet"]
KINDS = [*PAPER_KINDS, "modernbert"]
SIZE = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


def write_encoder(kind, folder, texts):
    folder.mkdir()
    tokenizer = _tokenizer(kind, folder, texts)
    tokenizer.save_pretrained(folder)
    common = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    own = {
        "t5": {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2},
        "xlnet": {"d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 64},
        "electra": {**SIZE, "embedding_size": 32},
        # Its second layer attends only to nearby sub-words.
        "modernbert": {**SIZE, "num_hidden_layers": 2, "local_attention": 8},
    }
    torch.manual_seed(0)
    hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **common, **own.get(kind, SIZE))).save_pretrained(folder)
    return folder


def _tokenizer(kind, folder, texts):
    if kind in ("roberta", "modernbert"):
        learner = ByteLevelBPETokenizer()
        learner.train_from_iterator(
            texts, 900, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"], show_progress=False
        )
        return hf.RobertaTokenizerFast(*learner.save_model(str(folder)))
    if kind in ("xlm-roberta", "t5", "xlnet"):
        ids = {
            "t5": {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
            "xlnet": {"control_symbols": "<cls>,<sep>,<pad>,<mask>"},
        }
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_prefix=str(folder / "learnt"),
            vocab_size=500,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **ids.get(kind, {}),
        )
        classes = {"xlm-roberta": hf.XLMRobertaTokenizerFast, "t5": hf.T5TokenizerFast, "xlnet": hf.XLNetTokenizerFast}
        return classes[kind](str(folder / "learnt.model"))
    special = (
        ["<s>", "<pad>", "</s>", "[UNK]", "<mask>"]
        if kind == "mpnet"
        else ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    )
    words = [word.text.lower() for text in texts for word in split_nltk(text)]
    tokens = dict.fromkeys([*special, *CHARACTERS, *(f"##{letter}" for letter in CHARACTERS), *words])
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    classes = {"bert": hf.BertTokenizerFast, "electra": hf.ElectraTokenizerFast, "mpnet": hf.MPNetTokenizerFast}
    return classes[kind](str(folder / "vocab.txt"))
