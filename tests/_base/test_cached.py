"""Attributes that are worked out on first use."""

import threading

from eigenspace._base.cached import cached


class Holder:
    def __init__(self, compute):
        self.compute = compute

    @cached
    def value(self):
        return self.compute()


def test_the_value_is_worked_out_once():
    holder = Holder(iter([1, 2]).__next__)
    assert (holder.value, holder.value) == (1, 1)


def test_one_instance_does_not_wait_for_another():
    started, answered = threading.Event(), threading.Event()
    slow = Holder(lambda: started.set() or answered.wait(30))
    thread = threading.Thread(target=lambda: slow.value)
    thread.start()
    assert started.wait(30)
    assert Holder(lambda: 3).value == 3
    answered.set()
    thread.join()
    assert slow.value
