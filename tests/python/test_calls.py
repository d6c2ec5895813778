"""A toy SDK's calls take turns, in an environment that lacks xsched."""

import re
import signal

import pytest

from tests.support import ROOT, wait_until

NEVER = "--priority=-256"


def say(process):
    process.stdin.write("\n")
    process.stdin.flush()


def hear(process):
    return process.stdout.readline().strip()


def finish(process):
    assert process.communicate()[1] == "" and process.returncode == 0


def let_go(server, process):
    server.request("hint", pid=process.pid, hints={"priority": 0})


def await_counts(server, pid, counts):
    """Waits, since a program does not wait for a slow server to hear of its queue."""

    def found():
        return sorted(
            (queue["device"], queue["commands_completed"]) for queue in server.queues(pid)
        )

    wait_until(lambda: found() == sorted(counts.items()), f"a queue for each of {counts}")


def test_a_batch_call_waits_for_an_urgent_one_on_its_own_device_only(server, start):
    urgent = start("import sand; sand.Model(0).run(input)", "--priority=1")
    server.queue_of(urgent, platform="sand", device="sand:0", state="running")
    batch = start("import sand\nfor card in 1, 0: sand.Model(card).run(lambda: print(card))")
    assert hear(batch) == "1"
    server.queue_of(batch, device="sand:0", state="waiting", commands_completed=0)
    say(urgent)
    assert hear(batch) == "0"
    finish(batch)


def test_functions_class_methods_keywords_and_calls_within_calls(server, start):
    process = start("""
        from sand import Model, run_on
        model = Model.load(card=7)
        print(model.was_noted, run_on(work=lambda: model.run(lambda: 5), card="outer"))
        print(run_on("", lambda: 6), Model.run(model, work=lambda: 7))
        input()
    """)
    assert (hear(process), hear(process)) == ("True 5", "6 7")
    await_counts(server, process.pid, {"outer": 1, "sand:7": 1})


def test_a_held_call_lets_other_threads_and_signal_handlers_run(server, start):
    process = start(
        """
        import sand, signal, threading
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        threading.Thread(target=lambda: print("thread", input())).start()
        sand.Model().run(lambda: print("ran"))
        """,
        NEVER,
    )
    server.queue_of(process, state="waiting")
    say(process)
    assert hear(process) == "thread"
    process.send_signal(signal.SIGUSR1)
    assert hear(process) == "handled"
    let_go(server, process)
    assert hear(process) == "ran"


@pytest.mark.parametrize("is_held", [True, False])
def test_ctrl_c_ends_a_call_and_leaves_no_turn_behind(server, start, is_held):
    process = start(
        """
        import sand, time
        model = sand.Model()
        try:
            model.run(lambda: (print("ran"), [time.sleep(0.01) for _ in range(6000)]))
        except KeyboardInterrupt:
            print("interrupted")
        input()
        model.run(lambda: print("ran again"))
        input()
        """,
        *[NEVER] * is_held,
    )
    server.queue_of(process, state="waiting" if is_held else "running")
    assert is_held or hear(process) == "ran"
    process.send_signal(signal.SIGINT)
    assert hear(process) == "interrupted"
    server.queue_of(process, state="idle", commands_completed=int(not is_held))
    let_go(server, process)
    say(process)
    assert hear(process) == "ran again"
    await_counts(server, process.pid, {"sand:0": 2 - is_held})


def test_a_storm_of_interruptions_leaks_no_turn(server, start):
    process = start("""
        import sand, signal
        def interrupt(*_):
            global is_armed
            if is_armed:
                is_armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        model, is_armed = sand.Model(), False
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for _ in range(1000):
            try:
                is_armed = True
                while True:
                    model.run()
            except KeyboardInterrupt:
                pass
        signal.setitimer(signal.ITIMER_REAL, 0)
        sand.Model(1).run(lambda: print("done"))
        input()
    """)
    assert hear(process) == "done"
    server.queue_of(process, device="sand:0", state="idle")
    server.queue_of(process, device="sand:1", commands_completed=1)
    assert len(server.queues(process.pid)) == 2


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_scheduled(server, start, method):
    process = start(f"""
        import multiprocessing, os, sand
        if __name__ == "__main__":
            sand.Model(0).run()
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(sand.run_on, ("worker", int)), pool.apply(sand.Model(0).run))
                print(pool.apply(os.getpid))
                input()
    """)
    assert hear(process) == "0 None"
    await_counts(server, int(hear(process)), {"worker": 1, "sand:0": 1})
    say(process)
    finish(process)


def test_a_child_that_is_forked_inside_a_call_has_its_own_turns(server, start):
    process = start("""
        import os, sand
        model = sand.Model()
        if model.run(os.fork):
            os.wait()
        else:
            model.run(lambda: print(os.getpid()))
            input()
    """)
    await_counts(server, int(hear(process)), {"sand:0": 1})
    server.queue_of(process, commands_completed=1, state="idle")
    say(process)
    finish(process)


ASYNCHRONOUS = {
    "wait": "model.start(input)",
    "failing wait": "model.start(lambda: input() / 0)",
    "callback": "model.submit([input], lambda *_: None)",
}


@pytest.mark.parametrize("way", ASYNCHRONOUS)
def test_an_asynchronous_call_has_the_device_until_its_work_ends(server, start, way):
    text = f"import sand, time\nmodel = sand.Model()\n{ASYNCHRONOUS[way]}\nprint('returned')"
    urgent = start(f"{text}\ntime.sleep(60)", "--priority=1")
    assert hear(urgent) == "returned"
    server.queue_of(urgent, state="running")
    batch = start("import sand; sand.Model().run(lambda: print('ran'))")
    server.queue_of(batch, state="waiting")
    say(urgent)
    assert hear(batch) == "ran"
    server.queue_of(urgent, state="idle", commands_completed=1)


def test_a_callback_that_is_dropped_gives_up_the_device(server, start):
    process = start("import sand; sand.Model().forget(print); input()")
    server.queue_of(process, state="idle", commands_completed=1)


def test_held_calls_with_callbacks_leave_an_event_loop_running_and_keep_their_order(server, start):
    process = start(
        """
        import asyncio, functools, sand
        async def main():
            loop, answers, inputs = asyncio.get_running_loop(), asyncio.Queue(), []
            answer = lambda *pair: loop.call_soon_threadsafe(answers.put_nowait, pair)
            for number in range(100):
                inputs[:] = [functools.partial(int, number)]
                sand.Model().submit(inputs, callback=answer)
            sand.Model().submit([], answer)
            await asyncio.sleep(0)
            print("the loop runs")
            pairs = [await answers.get() for _ in range(101)]
            print([out for out, error in pairs if not error] == [[n] for n in range(100)])
            print([error for out, error in pairs if error])
        asyncio.run(main())
        """,
        NEVER,
    )
    assert hear(process) == "the loop runs"
    server.queue_of(process, state="waiting")
    await_counts(server, process.pid, {"sand:0": 0})
    let_go(server, process)
    assert (hear(process), hear(process)) == ("True", "[ValueError('no inputs')]")
    finish(process)


@pytest.mark.parametrize("is_contested", [False, True])
def test_calls_with_callbacks_pile_up_in_the_sdk_only_without_a_rival(server, start, is_contested):
    if is_contested:
        rival = start("import sand; sand.Model().run(); input()", "--priority=1")
        server.queue_of(rival, state="idle", commands_completed=1)
    process = start("""
        import sand, threading, time
        begun, gate, done = threading.Event(), threading.Event(), threading.Semaphore(0)
        for _ in range(80):
            sand.Model().submit([begun.set, gate.wait], lambda *_: done.release())
        print("returned")
        input()
        begun.wait()
        while not (behind_the_first := sand.device_thread._work_queue.qsize()):
            time.sleep(0.01)
        print(behind_the_first)
        gate.set()
        print(sum(done.acquire() for _ in range(80)))
    """)
    assert hear(process) == "returned"
    running = 2 if is_contested else 64
    wait_until(lambda: [q["state"] for q in server.queues(process.pid)] == ["running"] * running)
    say(process)
    assert (hear(process), hear(process)) == ("1" if is_contested else "79", "80")


def test_work_that_waits_for_a_held_call_is_not_charged_for_ever(server, start):
    process = start(
        """
        import sand, threading
        model, gate = sand.Model(), threading.Event()
        model.start(gate.wait)
        input()
        model.run(gate.set)
        print(model.wait())
        """
    )
    first = server.queue_of(process, state="running")
    urgent = start("import sand; sand.Model().run(input)", "--priority=1")
    server.queue_of(urgent, state="running")
    say(process)
    server.queue_of(process, id=first["id"], state="idle", commands_completed=0)
    say(urgent)
    assert hear(process) == "True"


def test_a_program_may_end_while_its_calls_are_held(server, start):
    text = """
        import sand, threading
        sand.Model().submit([int], print)
        threading.Thread(target=sand.Model(1).run, daemon=True).start()
        input()
    """
    process = start(text, NEVER)
    for device in ("sand:0", "sand:1"):
        server.queue_of(process, device=device, state="waiting")
    assert process.communicate("\n") == ("", "") and process.returncode == 0


def test_the_porting_guides_plugin_is_under_ten_lines():
    section = (ROOT / "docs/porting.md").read_text().split("## A Python SDK")[1].split("\n## ")[0]
    files = re.findall(r"(?s)<<'END'\n(.*?)END", section)
    assert len(files) == 2 and len("".join(files).splitlines()) < 10
