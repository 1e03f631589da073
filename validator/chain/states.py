"""The connector's states, and the one table of how it goes from one to the next.

The *tip* is the last block that has passed every rule. The *head* is the last whose coins have been applied;
it runs ahead of the tip while verdicts are owed. The *best* block is the one that fork choice favours now,
and the *goal* is the one that it favoured when the connector last made a plan.

A node that downloads blocks in order stays in FOLLOWING. Whatever makes the plan doubtful leads to DRAINING,
which alone makes plans, and only once no block in flight can contradict them.
"""

from enum import Enum, auto


class ConnectorState(Enum):
    FOLLOWING = auto()  # the head is the goal, and each new body that extends it moves both
    DRAINING = auto()  # no block is started until those in flight have had their effect
    REWINDING = auto()  # the tip is stepping back to where the goal's branch forks off
    ADVANCING = auto()  # stored blocks between the head and the goal are being read back
    STUCK = auto()  # a damaged block bars the way; new bodies are still checked and stored


class Turn(Enum):
    CHOICE_CHANGED = auto()  # the best block is not the goal, or a block was condemned, pardoned or repaired
    GOAL_IS_AHEAD = auto()  # it descends from the head
    GOAL_IS_ASIDE = auto()
    GOAL_IS_REACHED = auto()
    MET_DAMAGE = auto()


TRANSITIONS = {
    (ConnectorState.FOLLOWING, Turn.CHOICE_CHANGED): ConnectorState.DRAINING,
    (ConnectorState.DRAINING, Turn.CHOICE_CHANGED): ConnectorState.DRAINING,
    (ConnectorState.DRAINING, Turn.GOAL_IS_AHEAD): ConnectorState.ADVANCING,
    (ConnectorState.DRAINING, Turn.GOAL_IS_ASIDE): ConnectorState.REWINDING,
    (ConnectorState.REWINDING, Turn.GOAL_IS_AHEAD): ConnectorState.ADVANCING,
    (ConnectorState.REWINDING, Turn.CHOICE_CHANGED): ConnectorState.DRAINING,
    (ConnectorState.REWINDING, Turn.MET_DAMAGE): ConnectorState.STUCK,
    (ConnectorState.ADVANCING, Turn.GOAL_IS_REACHED): ConnectorState.FOLLOWING,
    (ConnectorState.ADVANCING, Turn.CHOICE_CHANGED): ConnectorState.DRAINING,
    (ConnectorState.ADVANCING, Turn.MET_DAMAGE): ConnectorState.STUCK,
    (ConnectorState.STUCK, Turn.CHOICE_CHANGED): ConnectorState.DRAINING,
}
