"""Dialogs: a choice among options, a text, and a form."""

from podium.tui.dialogs.choice import TYPING_SECONDS, ChoiceDialog, Option
from podium.tui.dialogs.form import FormDialog
from podium.tui.dialogs.text import EditDialog, TextDialog

__all__ = ["TYPING_SECONDS", "ChoiceDialog", "EditDialog", "FormDialog", "Option", "TextDialog"]
