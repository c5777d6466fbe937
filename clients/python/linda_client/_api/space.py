"""All the operations of a space, gathered in one class."""

from linda_client._api.admin import Administering
from linda_client._api.explain import Explaining
from linda_client._api.handles import HandleT
from linda_client._api.inspect import Inspecting
from linda_client._api.publish import Publishing
from linda_client._api.read import Reading
from linda_client._api.schedules import Scheduling
from linda_client._api.subscribe import Subscribing, SubscriptionT
from linda_client._api.take import ClaimT, HoldT, LoopT, Taking


class BaseSpace(
    Taking[ClaimT, HoldT, LoopT],
    Reading,
    Scheduling[HandleT],
    Publishing,
    Subscribing[SubscriptionT],
    Administering,
    Inspecting,
    Explaining,
):
    """Each client derives its `Space` from this, naming its own kinds of claim, hold, handle and subscription."""
