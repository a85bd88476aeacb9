"""The half-day course: its files, its practice site, the learner's own site, and the checks of its exercises."""

from slotwise.workshop.feedback import check_answer as check_answer
from slotwise.workshop.feedback import say as say
from slotwise.workshop.own_site import my_folder as my_folder
from slotwise.workshop.own_site import my_folders as my_folders
from slotwise.workshop.own_site import my_proposal as my_proposal
from slotwise.workshop.own_site import with_lines as with_lines
from slotwise.workshop.practice import practice_folder as practice_folder
