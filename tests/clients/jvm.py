import subprocess
from pathlib import Path

from tests.support.needs import ROOT, need, program

JARS = ROOT / ".cache" / "camunda-client-java"


def run_java(name, *args):
    """The lines that one of the programs in java/ prints, run with Camunda's Java client."""
    need((JARS / "pom.xml").exists(), "Camunda's Java client is not installed: run tests/clients/install")
    source = Path(__file__).parent / "java" / f"{name}.java"
    command = [program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", JARS / "*", source, *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=110, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()
