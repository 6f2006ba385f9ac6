"""Pickles of metrics and estimators: plain attributes and a format version, never compiled code."""

from typing import Any

FORMAT = 2


class Stored:
    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {name: value for name, value in vars(self).items() if name != "_measures"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {state['format']}, and this version of nearfield "
                f"reads up to format {FORMAT}. Upgrade nearfield."
            )
        vars(self).update({name: value for name, value in state.items() if name != "format"})
        if state["format"] == 1:
            self._from_format_1()

    def _from_format_1(self) -> None:
        """Bring attributes that were stored in format 1 up to date, so that the object keeps its answers."""
