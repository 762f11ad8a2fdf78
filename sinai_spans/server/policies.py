"""The policies of the communities that share one server."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sinai_spans.errors import InputError, excerpt
from sinai_spans.policy import Policy


@dataclass(frozen=True)
class Policies:
    """The policy for requests that name none, and the others by name."""

    default: Policy
    named: Mapping[str, Policy] = field(default_factory=dict)

    def get(self, name: str | None) -> Policy:
        """The policy of that name, or the default for None. Raises `InputError` for an unknown name."""
        if name is None:
            return self.default
        if name not in self.named:
            known = f"Its policies are: {', '.join(self.named)}." if self.named else "Add it with --policy NAME=FILE."
            raise InputError(f"The server has no policy named {excerpt(name)}. {known}")
        return self.named[name]

    def get_or_default(self, name: str | None) -> Policy:
        """For the protocols whose clients send names of their own, such as that of an OpenAI model."""
        return self.named.get(name or "", self.default)
