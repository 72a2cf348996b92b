"""A lock for each model, so that its writers take turns.

The locks are kept outside the models, which can then be copied and pickled. A forked child starts
with new ones, since the threads that held the old ones do not exist there.
"""

import os
import threading
from contextlib import AbstractContextManager
from weakref import WeakKeyDictionary

_locks: WeakKeyDictionary[object, AbstractContextManager[bool]] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def writing(model: object) -> AbstractContextManager[bool]:
    """The lock of `model`, which a thread may take more than once."""
    return _locks.setdefault(model, threading.RLock())
