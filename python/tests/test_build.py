import importlib.metadata
import tempfile
import unittest
import zipfile
from pathlib import Path

import sshpool_build


class BuildTest(unittest.TestCase):
    def test_versions_of_git_and_of_make_dist_become_pythons(self):
        for described, version in {
            "v1.2.3": "1.2.3",
            "1.2.3-4-gabc123-dirty": "1.2.3+4.gabc123.dirty",
            "v2.0.0-rc1": "2.0.0rc1",
            "0.0.0-g1234567": "0.0.0+g1234567",
            "1234567": "0.0.0+g1234567",
            "": "0.0.0",
        }.items():
            self.assertEqual(sshpool_build.python_version(described), version)

    def test_the_wheel_records_all_of_its_files_and_requires_nothing(self):
        with tempfile.TemporaryDirectory() as folder:
            wheel = Path(folder, sshpool_build.build_wheel(folder))
            [distribution] = importlib.metadata.distributions(path=[str(wheel)])
            with zipfile.ZipFile(wheel) as archive:
                self.assertEqual(sorted(map(str, distribution.files)), sorted(archive.namelist()))
                self.assertIn("sshpool/py.typed", archive.namelist())
            self.assertTrue(all("extra ==" in requirement for requirement in distribution.requires))
