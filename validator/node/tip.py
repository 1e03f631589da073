"""Hearing of blocks only at the tip, so that a first sync pays nothing for relay."""

from validator.chain.contents import Need
from validator.chain.events import Event, Listener, Subscription
from validator.node.node import Node


def subscribe_at_the_tip(node: Node, listener: Listener, needs: Need) -> Subscription:
    """Until the first sync is over, the listener hears nothing and the workers prepare nothing for it."""

    def hear(event: Event) -> None:
        if not node.peer_view.initial_download:
            subscription.needs = needs
            listener(event)

    subscription = node.chain.view.subscribe(hear, Need.NOTHING if node.peer_view.initial_download else needs)
    return subscription
