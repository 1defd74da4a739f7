"""Pool on real hosts. integration/python_test.go runs it, where $POOL_CONFIG has two of two CPUs, one with a GPU."""

import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sshpool
from sshpool import Pool

SLEEP = {"command": ["sleep", "600"], "login_shell": False}
ROOT = Path(__file__).resolve().parents[2]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def blocks(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())


class PoolTest(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.pool = self.stack.enter_context(Pool())
        os.chdir(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, ROOT)

    def script(self, source):
        """Start a Python with a Pool, in a process group of its own."""
        source = f"import os, sys, sshpool\npool = sshpool.Pool()\nSLEEP = {SLEEP!r}\n{source}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        process = self.stack.enter_context(subprocess.Popen([sys.executable, "-u", "-c", source], **pipes))
        self.stack.callback(process.kill)
        return process

    def test_the_manuals_blocks_work(self):
        Path("train.py").write_text("import os; open('model.pt', 'w').write(os.environ['POOL_GPUS'])")
        Path("trial.py").write_text("import sys; open('score.json', 'w').write(sys.argv[2])")
        for block in (*blocks("docs/python.md")[:2], blocks("README.md")[0]):
            exec(block.replace('"python"', repr(sys.executable)), {"pool": self.pool})  # noqa: S102
        self.assertEqual([Path(name).read_text() for name in ("model.pt", "out/1/score.json")], ["0", "0.01"])

    def test_a_node_is_started_seen_and_stopped(self):
        node = self.pool.start(cpu=2, memory="1G", tags={"a": 1}, name="nap", **SLEEP)
        self.assertEqual((node.worker, node.resources.memory, node.tags), ("nap", 2**30, {"a": "1"}))
        self.assertEqual(pickle.loads(pickle.dumps(node)).id, node.id)
        self.assertEqual([each.id for each in self.pool.nodes(tags={"a": "1"})], [node.id])
        self.assertEqual(sum(host.free.cpu for host in self.pool.status().hosts), 2)
        with self.assertRaises(TimeoutError):
            self.pool.wait(node, timeout=0.01)
        self.pool.stop(node, grace="0")
        self.assertEqual(self.pool.wait(node.id).nodes[0].cause, "stop")

    def test_every_field_that_is_typed_is_one_that_pool_sends(self):
        node = self.pool.start(**SLEEP)
        outcome = self.pool.wait(self.pool.submit(command="exit 3"))
        self.assertTrue(outcome.failed)
        status = self.pool.status()
        for kind, record in {
            sshpool.Node: node,
            sshpool.Resources: node.resources,
            sshpool.Status: status,
            sshpool.Host: status.hosts[0],
            sshpool.Outcome: outcome,
            sshpool.Sweep: outcome.sweeps[0],
            sshpool.Job: outcome.jobs[0],
            sshpool.JobList: self.pool.jobs(),
        }.items():
            self.assertLessEqual(set(kind.__annotations__), set(record), kind)

    def test_errors_have_pools_text(self):
        self.pool.start(count=4, **SLEEP)
        for kind, text, call in [
            (sshpool.NoCapacityError, "0 of 2 CPUs free", lambda: self.pool.start(**SLEEP)),
            (sshpool.UnsatisfiableError, "9 GPUs", lambda: self.pool.start(gpu=9, **SLEEP)),
            (sshpool.ConfigError, 'did you mean "memory"', lambda: self.pool.start(mem="1G", **SLEEP)),
            (sshpool.ConfigError, "limit of 32 MiB", lambda: self.pool.submit(each=[["x" * 2**25]], **SLEEP)),
            (sshpool.ConfigError, "/no/pool.yaml: cannot read it", lambda: Pool("/no/pool.yaml")),
            (sshpool.NoNodeError, "not a node", lambda: self.pool.logs("a:1")),
            (TypeError, "a list of words", lambda: self.pool.submit(each=["--lr 1"], **SLEEP)),
        ]:
            with self.assertRaisesRegex(kind, text):
                call()

    def test_threads_share_a_pool_and_closing_ends_their_calls(self):
        with ThreadPoolExecutor(4) as threads:
            nodes = list(threads.map(lambda _: self.pool.start(**SLEEP), range(4)))
            waiting = threads.submit(self.pool.start, wait="1h", **SLEEP)
            until(lambda: any(host.line for host in self.pool.status().hosts))
            self.pool.close()
            self.assertIsInstance(waiting.exception(), sshpool.ClosedError)
        with Pool() as observer:
            self.assertEqual(observer.nodes(), [])
            self.assertEqual({node.cause for node in observer.wait(*nodes).nodes}, {"stop"})

    def test_output_is_followed_as_it_comes(self):
        gate = os.path.abspath("gate")
        node = self.pool.start(command=f"echo one; until [ -e {gate} ]; do sleep 0.02; done; echo two >&2", login_shell=False)
        pieces = self.pool.follow(node)
        self.assertEqual(next(pieces), "one\n")
        Path(gate).touch()
        self.assertEqual("".join(pieces), "two\n")

    def test_ctrl_c_removes_a_node_that_is_starting_and_keeps_the_others(self):
        kept = self.pool.start(**SLEEP)

        def interrupt():
            until(lambda: len(self.pool.nodes()) == 2)
            # A terminal signals both.
            self.pool._connection._process.send_signal(signal.SIGINT)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        threading.Thread(target=interrupt).start()
        with self.assertRaises(KeyboardInterrupt):
            self.pool.start(ready={"log": "never"}, **SLEEP)
        self.assertEqual([node.id for node in self.pool.nodes()], [kept.id])

    def test_no_leased_node_outlives_kill_9_even_beside_a_forked_child(self):
        process = self.script("""
pool.start(**SLEEP)
detached = pool.start(lease="none", **SLEEP)
if os.fork() == 0:
    try:
        pool.status()
    except sshpool.ClosedError:
        print(detached.id)
sys.stdin.read()""")
        detached = process.stdout.readline().strip()
        self.assertEqual(len(self.pool.nodes()), 2)
        process.kill()
        until(lambda: [node.id for node in self.pool.nodes()] == [detached])
        self.pool.stop(detached)

    def test_no_node_outlives_the_kill_of_a_whole_process_group(self):
        process = self.script("print(pool.start(**SLEEP).id)\nsys.stdin.read()")
        node = process.stdout.readline().strip()
        os.killpg(process.pid, signal.SIGKILL)
        self.assertEqual(self.pool.wait(node, timeout=60).nodes[0].cause, "stop")

    def test_a_script_that_forgets_to_close_has_no_node_once_it_has_ended(self):
        self.assertEqual(self.script("pool.start(**SLEEP)").wait(), 0)
        self.assertEqual(self.pool.nodes(), [])
