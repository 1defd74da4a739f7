"""The shell text that the adapters give to a node, run by a real shell."""

import subprocess
import sys
import tempfile
import unittest

from sshpool._htex import adapt_launch
from sshpool._worker import choose_python

NODE = {"POOL_MASTER": "127.0.0.1:40", "POOL_SECRETS_DIR": "/s", "POOL_WORK_DIR": "/w", "POOL_GPUS": "5,7", "HOME": "/h"}


def shell(script):
    done = subprocess.run(["/bin/sh", "-c", script], env={**NODE, "PATH": "/usr/bin:/bin"}, capture_output=True, check=True)
    return done.stdout.decode().splitlines()


def launch(addresses="10.0.0.1", certificates="None", logs="/no/such/runinfo", accelerators=""):
    return (
        f"printf '%s\\n' -a {addresses} --port=54321 --cert_dir {certificates} --logdir={logs} --block_id=0 "
        f"--available-accelerators {accelerators}"
    )


class HighThroughputTest(unittest.TestCase):
    def test_the_tunnel_leads_to_where_the_interchange_listens(self):
        for addresses, master in ("10.0.0.1", "10.0.0.1:54321"), ("10.0.0.1,laptop", "127.0.0.1:54321"), ("::1", "[::1]:54321"):
            command, keys = adapt_launch(launch(addresses), tunnel=True, gpus=0)
            self.assertEqual(keys, {"tunnel": True, "master": master})
            self.assertEqual(shell(command)[:3], ["-a", "127.0.0.1", "--port=40"])

    def test_keys_travel_as_secrets_and_logs_stay_where_they_can(self):
        with tempfile.TemporaryDirectory(suffix=" it's $x") as shared:
            command, keys = adapt_launch(launch(certificates=f"{shared}/c", logs=f"{shared}/htex"), tunnel=False, gpus=0)
            self.assertEqual(shell(command)[1:6], ["10.0.0.1", "--port=54321", "--cert_dir", "/s", f"--logdir={shared}/htex"])
        self.assertEqual(keys["secrets"]["client.key_secret"], {"file": f"{shared}/c/client.key_secret"})
        self.assertIn("--logdir=/w/logs", shell(command))

    def test_accelerators_are_the_nodes_own_cards(self):
        command, _ = adapt_launch(launch(accelerators="0 0 1 0,1"), tunnel=False, gpus=2)
        self.assertEqual(shell(command)[-4:], ["5", "5", "7", "5,7"])
        with self.assertRaisesRegex(ValueError, "gpu=2"):
            adapt_launch(launch(accelerators="2"), tunnel=False, gpus=2)

    def test_another_executors_command_is_left_alone(self):
        self.assertEqual(adapt_launch("worker -a b --port=1", tunnel=True, gpus=0), ("worker -a b --port=1", {}))


class PythonTest(unittest.TestCase):
    def test_the_choice_of_an_interpreter(self):
        for arguments, chosen in [
            ((None, None, {}), sys.executable),
            ((None, None, {"activate": "conda activate ml"}), "python3"),
            ((None, "configured", {}), "python3"),
            (("~/my env/bin/python", None, {"activate": "module load cuda"}), "/h/my env/bin/python"),
        ]:
            self.assertEqual(shell(choose_python(*arguments) + 'echo "$python"'), [chosen])
        self.assertEqual(shell(choose_python("/env/bin/python", None, {}) + "echo $PATH"), ["/env/bin:/usr/bin:/bin"])
