"""How to get from today's policy to a proposal, and back. Commands are printed, and never run."""

from slotwise.studies.rollout.plan import Rollout, rollout, rollout_of

__all__ = ["Rollout", "rollout", "rollout_of"]
