"""The client by itself, against a stand-in for pool api."""

import datetime
import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import sshpool
from sshpool._connection import Connection, finish
from sshpool._errors import exception_of
from sshpool._output import read_output
from sshpool._program import Inventory

STAND_IN = """
import json, sys
def say(**members):
    print(json.dumps(members), flush=True)
for line in sys.stdin.buffer:
    message = json.loads(line)
    method, params = message["method"], message["params"]
    if method == "die":
        sys.exit("it broke")
    elif method == "cancel":
        say(id=params["call"], error={"message": "cancelled", "data": {"kind": "cancelled"}})
    elif method == "fail":
        say(id=message["id"], error={"message": "pool's text", "data": params})
    elif method == "logs":
        for stream, data in ("stdout", "ww=="), ("stderr", "IQ=="), ("stdout", "qf8="):
            say(method="output", params={"call": message["id"], "id": "a:1", "rank": 0, "stream": stream, "data": data})
        say(id=message["id"], result=None)
    elif method != "block":
        say(method="later", params={})
        say(id=message["id"], result={"params": params, "argv": sys.argv[1:]})
"""


class ConnectionTest(unittest.TestCase):
    def connect(self, inventory=None, source=STAND_IN):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        program = Path(folder.name, "pool")
        program.write_text(f"#!{sys.executable}\n{source}")
        program.chmod(0o700)
        with mock.patch.dict(os.environ, PATH=folder.name):
            connection = Connection(inventory or Inventory())
        self.addCleanup(connection.close)
        return connection

    def test_flags_stay_one_word_each(self):
        connection = self.connect(Inventory.of("/my lab.yaml", ["a", "b"], "--me"))
        self.assertEqual(connection.call("echo").argv, ["api", "--config=/my lab.yaml", "--hosts=a,b", "--owner=--me"])

    def test_values_are_sent_as_the_config_writes_them(self):
        sent = self.connect().call("echo", a=Path("x"), b=datetime.timedelta(minutes=1), c=range(2), d="😀\n" * 100_000)
        self.assertEqual(sent.params, {"a": "x", "b": "60.000000s", "c": [0, 1], "d": "😀\n" * 100_000})

    def test_a_value_that_json_would_change_is_refused_and_costs_only_its_call(self):
        connection = self.connect()
        for value in (object(), float("nan"), "\udc80", b"bytes"):
            with self.assertRaises((TypeError, ValueError)):
                connection.call("echo", value=value)
        self.assertEqual(connection.call("echo").params, {})

    def test_each_kind_has_its_exception_and_a_newer_one_keeps_its_name(self):
        connection = self.connect()
        with self.assertRaisesRegex(sshpool.PartialError, "^pool's text$") as raised:
            connection.call("fail", kind="partial", hosts=["a"])
        self.assertEqual(raised.exception.hosts, ["a"])
        with self.assertRaises(sshpool.PoolError) as raised:
            connection.call("fail", kind="newer")
        self.assertEqual(raised.exception.kind, "newer")

    def test_a_programs_own_subclass_is_never_raised(self):
        class Mine(sshpool.PoolError):
            pass

        raised = exception_of({"message": "text", "data": {"kind": Mine.kind}})
        self.assertIs(type(raised), sshpool.PoolError)

    def test_a_timeout_calls_the_call_off(self):
        call = self.connect().begin("block")
        with self.assertRaises(TimeoutError):
            finish(call, timeout=0)
        self.assertEqual(str(call.exception(0)), "cancelled")

    def test_the_death_of_the_process_fails_every_call_with_its_last_words(self):
        connection = self.connect()
        blocked = connection.begin("block")
        for call in (lambda: connection.call("die"), blocked.result, lambda: connection.call("echo")):
            with self.assertRaisesRegex(sshpool.ClosedError, "code 1\nit broke"):
                call()

    def test_a_pool_that_is_missing_or_too_old_is_named(self):
        with mock.patch.dict(os.environ, PATH="/nowhere"), self.assertRaisesRegex(sshpool.PoolError, "no pool command"):
            sshpool.Pool()
        with self.assertRaisesRegex(sshpool.PoolError, '(?s)/pool api .*unknown command "api"'):
            self.connect(source="raise SystemExit('unknown command \"api\"')")

    def test_a_character_may_span_pieces_of_output(self):
        connection = self.connect()
        self.assertEqual("".join(read_output(connection, "a:1", tail=None)), "!é\ufffd")
        self.assertEqual("".join(read_output(connection, "a:1", tail=None, stream="stderr")), "!")

    def test_a_result_is_still_json(self):
        result = self.connect().call("echo", a={"b": 1})
        self.assertEqual((result.params.a.b, json.dumps(result.params)), (1, '{"a": {"b": 1}}'))
        self.assertFalse(hasattr(result, "missing"))
