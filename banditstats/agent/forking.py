"""Fork handlers: a child process gets consistent agents, with free locks and new random streams."""

import os
import secrets
import threading
import weakref

from banditstats.agent.learner import Learner

# The locks are reentrant, so that a thread that forks inside an agent's method does not deadlock.
_registry_lock = threading.RLock()
_learner_locks: weakref.WeakKeyDictionary[Learner, threading.RLock] = weakref.WeakKeyDictionary()
_acquired_locks: list[threading.RLock] = []


def create_lock(learner: Learner) -> threading.RLock:
    """Return a lock for `learner` that is held during every fork."""
    lock = threading.RLock()
    with _registry_lock:
        _learner_locks[learner] = lock
    return lock


def _acquire_locks() -> None:
    """Wait for calls in other threads: those threads do not exist in the child, and never finish there."""
    _registry_lock.acquire()
    for lock in list(_learner_locks.values()):
        lock.acquire()
        _acquired_locks.append(lock)


def _release_locks() -> None:
    while _acquired_locks:
        _acquired_locks.pop().release()
    _registry_lock.release()


def _reseed_and_release_locks() -> None:
    for learner in _learner_locks:
        learner.random_key[...] = secrets.randbits(64)
    _release_locks()


if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_reseed_and_release_locks
    )
