"""A progress bar that appears only on long work."""

import sys
from collections.abc import Sequence
from time import monotonic
from typing import Any, Self

from bayesinf.arguments import check_flag

_DELAY_IN_SECONDS = 2.0


def check_progress(show: Any) -> bool | None:
    return None if show is None else check_flag(show, "progress")


class Progress:
    """One line on standard error, which names the stage and vanishes at the end.

    Args:
        show: True or False to decide. None shows it after two seconds, in a terminal or notebook.
        counted: Functions whose `calls` from now on are shown.
    """

    def __init__(self, show: bool | None = False, counted: Sequence[Any] = ()) -> None:
        self._counted, self._before = counted, sum(each.calls for each in counted)
        show = check_progress(show)
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._enabled = watched if show is None else show
        self._shown_from = monotonic() + (_DELAY_IN_SECONDS if show is None else 0)
        self._bar: Any = None
        self._stage = ""

    def update(self, stage: str, done: int = 0, total: int | None = None) -> None:
        if not self._enabled or monotonic() < self._shown_from:
            return
        if self._bar is None or (stage, total) != (self._stage, self._bar.total):
            from tqdm import tqdm

            self.close()
            layout = None if total else "{desc} [{elapsed}{postfix}]"
            self._bar = tqdm(desc=stage, total=total, initial=done, leave=False, bar_format=layout)
            self._stage = stage
        if self._counted:
            calls = sum(each.calls for each in self._counted) - self._before
            # A new stage shows the count at once, and later counts wait for the bar's own pace.
            self._bar.set_postfix_str(f"{calls:,} calls", refresh=not self._bar.postfix)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
