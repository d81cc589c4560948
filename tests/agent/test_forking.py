"""Agents in forked child processes."""

import multiprocessing
import threading
import time

import pytest

import banditstats as bs
from tests.agent.helpers import create_agent, join_arms

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

TIMEOUT_SECONDS = 20


def run_in_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(function()))
    process.start()
    try:
        if not receiver.poll(TIMEOUT_SECONDS):
            raise TimeoutError("The child process returned no result.")
        return receiver.recv()
    finally:
        process.kill()
        process.join()


def select_arms(agent):
    return join_arms(agent.select_many(40))


def test_forked_children_have_distinct_random_streams():
    agent = create_agent(bs.Uniform())
    child_sequences = {run_in_child(lambda: select_arms(agent)) for _ in range(2)}
    assert len(child_sequences | {select_arms(agent)}) == 3


def test_fork_keeps_random_stream_of_parent():
    agent = create_agent(bs.Uniform())
    run_in_child(agent.select)
    assert select_arms(agent) == select_arms(create_agent(bs.Uniform()))


def test_fork_waits_for_select_in_another_thread():
    agent = create_agent(bs.Uniform())
    is_selecting = threading.Event()

    def yield_arms_slowly():
        is_selecting.set()
        time.sleep(0.2)
        yield "A"

    def select_in_child():
        return agent.select().step

    thread = threading.Thread(target=agent.select, kwargs={"available": yield_arms_slowly()})
    thread.start()
    is_selecting.wait(TIMEOUT_SECONDS)
    child_step = run_in_child(select_in_child)
    thread.join()
    assert child_step == 1
