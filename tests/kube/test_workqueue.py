import trio
from hypothesis import given
from hypothesis import strategies as st

from signet.kube.workqueue import DelayQueue, FairQueue


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), max_size=40))
def test_each_key_comes_once_and_accounts_take_turns(entries):
    async def drain():
        queue = FairQueue()
        for account, number in entries:
            queue.put(account, f"{account}{number}")
        return [await queue.get() for _ in set(entries)]

    served = trio.run(drain)
    assert sorted(served) == sorted(f"{account}{number}" for account, number in set(entries))
    accounts = [key[0] for key in served]
    rounds = [accounts[:place].count(account) for place, account in enumerate(accounts)]
    assert rounds == sorted(rounds)


async def test_a_newcomer_is_served_next_but_one_during_a_flood():
    queue = FairQueue()
    for number in range(5000):
        queue.put("flood", str(number))
    await queue.get()
    queue.put("other", "mine")
    assert "mine" in [await queue.get(), await queue.get()]


async def test_later_arrivals_never_pass_a_batch_and_replicas_take_it_in_other_orders():
    keys, orders = [str(number) for number in range(50)], []
    for queue in FairQueue(), FairQueue():
        for key in keys:
            queue.put("a", key)
        order = []
        for key in keys:
            order.append(await queue.get())
            queue.put("a", f"later-{key}")
        orders.append(order)
    assert sorted(orders[0]) == sorted(orders[1]) == sorted(keys)
    assert orders[0] != orders[1]


async def test_reminders_come_at_their_times(autojump_clock, nursery):
    heard = []
    reminders = DelayQueue(lambda key: heard.append((key, trio.current_time())))
    nursery.start_soon(reminders.run)
    reminders.add("late", 120)
    await trio.sleep(1)
    reminders.add("soon", 2)
    await trio.sleep(1000)
    assert heard == [("soon", 3), ("late", 120)]
