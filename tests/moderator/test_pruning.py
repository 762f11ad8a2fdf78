import torch

from sinai_spans.embeddings.encoder import Encoder, locate
from sinai_spans.moderator.train.shrink import prune_feed_forward


def test_pruning_drops_the_units_that_others_can_stand_in_for(sample, tmp_path):
    encoder = Encoder(locate(str(sample.bert), "encoder"), 32).eval()
    half = encoder.transformer.config.intermediate_size // 2
    with torch.no_grad():
        for layer in encoder.stack:
            widening = layer.intermediate.dense
            widening.weight.normal_(generator=torch.Generator().manual_seed(0))
            widening.weight[half:] = widening.weight[:half]
            widening.bias[half:] = widening.bias[:half]
        words = list(encoder.tokenizer.get_vocab())
        windows = [encoder.subwords.head(words[start:] + words[:start]) for start in range(0, len(words), 3)]
        before = encoder(windows)
        prune_feed_forward(encoder, half, windows)
        encoder.save(tmp_path)
        pruned = Encoder(locate(str(tmp_path), "encoder"), 32).eval()
        assert pruned.stack[0].intermediate.dense.out_features == half
        assert len(pruned.stack[0].intermediate.dense.weight.unique(dim=0)) >= 0.9 * half  # one of each pair
        assert (pruned(windows) - before).abs().mean() < 0.1 * before.std()
