"""From a word's state to the scores that `decoding/raters.py` reads."""

import torch
from torch import Tensor, nn

from sinai_spans.decoding.raters import Columns
from sinai_spans.families.raters.settings import RaterNetworkSettings
from sinai_spans.layers.dropout import Dropout


class RaterHead(nn.Module):
    clean_posts: Tensor
    most_raters: Tensor

    def __init__(self, width: int, settings: RaterNetworkSettings) -> None:
        super().__init__()
        rater_components = settings.rater_components
        post_components = settings.post_components
        self.rater_components = rater_components
        self.dropout = Dropout(settings.dropout)
        columns = sum(Columns.widths(rater_components, post_components))
        self.own = nn.Linear(width, columns)
        self.common = nn.Linear(width, 3, bias=False)  # start, inside and end, for every rater component
        self.short_panel = nn.Linear(width, columns)
        self.labels = nn.Linear(width, len(settings.labels)) if settings.labels else None
        for weight in (self.own.weight, self.own.bias, self.short_panel.weight, self.short_panel.bias):
            nn.init.zeros_(weight)
        # Components that start alike stay alike. So raters start from short spans to long, and posts from few to many.
        bias = Columns.split(self.own.bias.detach(), rater_components, post_components)
        bias.inside.copy_(-torch.logspace(0.3, -0.7, rater_components))
        bias.penalty.fill_(-3)
        bias.rater_weights.copy_(
            torch.outer(torch.linspace(-2, 0.5, post_components), torch.arange(rater_components)).flatten()
        )
        # Facts of the training corpus, which are saved with the weights.
        self.register_buffer("clean_posts", torch.tensor(False))
        self.register_buffer("most_raters", torch.tensor(1))

    def forward(self, states: Tensor, short_panel: Tensor | None = None) -> Tensor:
        """Scores (words, columns). `short_panel` (words,) is true in posts with fewer raters than a panel."""
        with torch.autocast(states.device.type, enabled=False):
            states = self.dropout(states.float())
            scores: Tensor = self.own(states)
            common = self.common(states)[:, :, None].expand(-1, -1, self.rater_components).flatten(1)
            scores = scores + nn.functional.pad(common, (0, scores.shape[1] - common.shape[1]))
            if short_panel is not None:
                scores = scores + short_panel[:, None] * self.short_panel(states)
            return scores if self.labels is None else torch.cat([scores, self.labels(states)], 1)
