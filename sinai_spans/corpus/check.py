"""What a corpus holds, and what in it could mislead a tagger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from sinai_spans.corpus.formats.posts import stray_offsets
from sinai_spans.corpus.formats.token_tags import is_inside_word
from sinai_spans.spans import Post
from sinai_spans.text.splitters import fold
from sinai_spans.text.tags import overlapped_spans


@dataclass(frozen=True)
class FileCheck:
    file: str
    posts: int
    posts_without_spans: int
    spans: int
    toxic_share: float
    repeated_texts: int
    spans_cutting_a_word: int
    rows_cutting_a_word: list[int]
    offsets_out_of_range: int
    rows_out_of_range: list[int]
    labels: dict[str, int]  # the gold spans under each
    overlapping_spans: int  # that lie inside or overlap an earlier one
    documents: int  # 0 in a corpus that marks none


@dataclass(frozen=True)
class Overlap:
    files: tuple[str, str]
    identical: int
    ignoring_case_and_spacing: int


def check_file(name: str, posts: Sequence[Post]) -> FileCheck:
    """Count what a corpus holds. The rows that it lists count its posts from 1."""
    stray = [len(stray_offsets(post)) for post in posts]
    spans = [post.spans for post in posts]
    cutting = [
        sum(is_inside_word(post.text, start) or is_inside_word(post.text, end) for start, end, _ in post_spans)
        for post, post_spans in zip(posts, spans, strict=True)
    ]
    toxic = sum(len(post.offsets) for post in posts) - sum(stray)
    return FileCheck(
        file=name,
        posts=len(posts),
        posts_without_spans=sum(not post.offsets for post in posts),
        spans=sum(map(len, spans)),
        toxic_share=toxic / max(1, sum(len(post.text) for post in posts)),
        repeated_texts=len(posts) - len({post.text for post in posts}),
        spans_cutting_a_word=sum(cutting),
        rows_cutting_a_word=[row for row, count in enumerate(cutting, 1) if count],
        offsets_out_of_range=sum(stray),
        rows_out_of_range=[row for row, count in enumerate(stray, 1) if count],
        labels=dict(Counter(span.label for post in posts for span in post.spans).most_common()),
        overlapping_spans=sum(len(overlapped_spans(post_spans)) for post_spans in spans),
        documents=len({post.document for post in posts} - {""}),
    )


def overlaps(corpora: Mapping[str, Sequence[Post]]) -> list[Overlap]:
    """Count the texts that each pair of corpora shares."""
    texts = {name: {post.text for post in posts} for name, posts in corpora.items()}
    folded = {name: set(map(fold, texts[name])) for name in corpora}
    return [
        Overlap((one, other), len(texts[one] & texts[other]), len(folded[one] & folded[other]))
        for one, other in combinations(corpora, 2)
    ]
