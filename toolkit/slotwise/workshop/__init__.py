"""The half-day course: its files, and the checks of its exercises."""

from slotwise.workshop.feedback import check_answer as check_answer
